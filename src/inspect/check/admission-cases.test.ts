/** Names, ports and defaults that admission judges from the object alone, and so does `check`. */
import { describe, expect, test } from "vitest";
import { broadcastJob, claimTemplate, cronJob, daemonSet, statefulSet } from "../../../test/support/kinds/advanced.ts";
import { cloneSet } from "../../../test/support/kinds/cloneset.ts";
import { sidecarSet } from "../../../test/support/kinds/sidecarset.ts";
import { contextOf, viewOf } from "../../../test/support/unit/plans.ts";
import { kindNamed } from "../catalog.ts";
import { requestFor, webhooksFor } from "../cluster/admit.ts";
import { assumedSettings } from "../cluster/installation.ts";
import { checkDocuments } from "./check.ts";

const GATES = "ImagePullJobGate=true,StatefulSetStartOrdinal=true";
const plain = (object) => JSON.parse(JSON.stringify(object));
const named = (object, length) => plain({ ...object, metadata: { name: "w".repeat(length) } });

const check = (object) =>
  checkDocuments([{ file: "-", object: plain(object), locate: () => ({}) }], assumedSettings(GATES)).remarks.map(
    ({ severity, field, message }) => `${severity} ${field}: ${message}`,
  );

/** The object with its defaults, and the refusal if there is one. */
function admitted(given, old) {
  const { resource } = kindNamed("apps.kruise.io", given.kind);
  const request = requestFor(old ? "UPDATE" : "CREATE", resource, plain(given), old);
  const context = contextOf({ gates: GATES, view: viewOf([], () => ({ code: 201, body: {} })) });
  const { object = request.object } = webhooksFor("mutating", request)[0].review(request, context);
  return { object, refusal: webhooksFor("validating", request)[0].review({ ...request, object }, context).refusal };
}

const jobs = (spec) => cronJob({ template: { jobTemplate: { spec: { ...broadcastJob().spec, ...spec } } } });
const pulls = (spec) => cronJob({ template: { imageListPullJobTemplate: { spec: { images: ["web:v1"], ...spec } } } });

function united(image) {
  const { selector, template } = cloneSet({ container: { image } }).spec;
  const cloneSetTemplate = { metadata: template.metadata, spec: { selector, template } };
  const spec = { selector, template: { cloneSetTemplate }, topology: { subsets: [{ name: "a" }] } };
  return { apiVersion: "apps.kruise.io/v1beta1", kind: "UnitedDeployment", spec };
}

describe("a name", () => {
  const errors = (object) => check(object).filter((remark) => remark.startsWith("error"));
  const KINDS = [
    ["a CloneSet", cloneSet(), 247, cloneSet({ container: { image: "web:v2" } })],
    ["a StatefulSet", statefulSet(), 61, statefulSet({ container: { image: "web:v2" } })],
    ["a UnitedDeployment", united("web:v1"), 52, united("web:v2")],
    ["a SidecarSet", sidecarSet({ name: "shop" }), 63],
    ["a BroadcastJob", broadcastJob(), 63, broadcastJob({ paused: true })],
    ["a cron job of Jobs", cronJob(), 52, cronJob({ paused: true })],
    ["a cron job of BroadcastJobs", cronJob({ template: { broadcastJobTemplate: { spec: broadcastJob().spec } } }), 52],
    ["a cron job of 11 indexed pods", jobs({ completionMode: "Indexed", completions: 11 }), 49],
    ["a cron job of Jobs with their own selector", jobs({ manualSelector: true }), 63],
    ["a cron job of pulls", pulls(), 63],
  ];

  test.for(KINDS)("of %s is refused past its limit, when new", ([, object, longest, edited = object]) => {
    expect(errors(named(object, longest))).toEqual([]);
    expect(errors(named(object, longest + 1))).toEqual([
      expect.stringMatching(`metadata.name: .*at most ${Number(longest)} `),
    ]);
    const stored = admitted(named(object, longest + 1)).object;
    expect(admitted(named(edited, longest + 1), plain(stored)).refusal).toBeUndefined();
  });

  test("of a CloneSet must leave room for its claims' too", () => {
    const set = cloneSet({ volumeClaimTemplates: [claimTemplate()] });
    expect(errors(named(set, 242))).toEqual([]);
    expect(errors(named(set, 243))).toEqual([expect.stringMatching(/volumeClaimTemplates\[0\].*at most 246 /)]);
  });

  test.for([
    [61, { replicas: 10 }, "only the hash"],
    [61, { replicas: 11 }, "ordinals from 10 cannot"],
    [61, { replicas: 10, reserveOrdinals: [3] }, "ordinals from 10 cannot"],
    [60, { replicas: 1, ordinals: { start: 100 } }, "ordinals from 100 cannot"],
    [53, { replicas: 2_147_483_647 }, "ordinals from 1000000000 cannot"],
  ])("of %i characters, on a StatefulSet with %j, gets a warning", ([length, spec, text]) => {
    const remarks = check(named(statefulSet(spec), length));
    expect(remarks).toEqual([expect.stringContaining(text)]);
    expect(remarks[0]).toMatch(/^warning metadata.name/);
  });
});

describe("a DaemonSet's host port", () => {
  const ports = [{ containerPort: 53 }, { containerPort: 80, hostPort: 8080 }];
  const init = (restartPolicy) => ({ initContainers: [{ name: "proxy", image: "proxy:v1", restartPolicy, ports }] });
  const surging = (options, maxSurge = 1) => daemonSet({ rolling: { maxSurge, maxUnavailable: 0 }, ...options });
  const alpha = (set) => ({ ...set, apiVersion: "apps.kruise.io/v1alpha1" });
  const OWN = [/containers\[0\].ports\[1\].hostPort: .*port 8080 /];

  test.for([
    ["with maxSurge", surging({ container: { ports } }), OWN],
    ["with a percentage", surging({ container: { ports } }, "1%"), OWN],
    [
      "with v1alpha1's Surging",
      alpha(daemonSet({ container: { ports }, rolling: { rollingUpdateType: "Surging" } })),
      OWN,
    ],
    ["in a sidecar", surging({ pod: init("Always") }), [/initContainers\[0\].ports\[1\].hostPort: .*port 8080 /]],
    [
      "by way of hostNetwork",
      surging({ container: { ports: [ports[0]] }, pod: { hostNetwork: true } }),
      [/ports\[0\].containerPort: .*port 53 /],
    ],
  ])("is named in a warning %s", ([, set, expected]) => {
    expect(check(set)).toEqual(expected.map((pattern) => expect.stringMatching(`^warning .*${pattern.source}`)));
  });

  test.for([
    ["with no surge", daemonSet({ container: { ports } })],
    [
      "under OnDelete",
      surging({ container: { ports }, updateStrategy: { type: "OnDelete", rollingUpdate: { maxSurge: 1 } } }),
    ],
    ["in an init container that ends", surging({ pod: init() })],
  ])("is fine %s", ([, set]) => expect(check(set)).toEqual([]));
});

test.for([undefined, {}, { activeDeadlineSeconds: 900 }])(
  "a cron job's pulls with the completionPolicy %j are of type Always",
  (completionPolicy) => {
    expect(check(pulls({ completionPolicy }))).toEqual([]);
    expect(admitted(pulls({ completionPolicy })).object.spec.template.imageListPullJobTemplate.spec).toMatchObject({
      completionPolicy: { ...completionPolicy, type: "Always" },
      pullPolicy: { timeoutSeconds: 600, backoffLimit: 3 },
    });
  },
);
