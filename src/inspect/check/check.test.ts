import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { builtinSchemas } from "../../../scripts/builtin-schemas.js";
import { assumedSettings } from "../cluster/installation.ts";
import { describeRemark, readDocuments } from "../manifests/documents.ts";
import { checkDocuments } from "./check.ts";

const read = (input) => readDocuments({ filename: ["-"] }, Readable.from([Buffer.from(input)]));
const objectsIn = async (input) => (await read(input)).documents.map(({ object }) => object);

async function check(input) {
  const { documents, remarks } = await read(input);
  const found = checkDocuments(documents, assumedSettings()).remarks;
  return [...remarks, ...found].map((remark) => describeRemark(remark).replace("<stdin>:", ""));
}

const WEB = `apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: web }
  template:
    metadata:
      creationTimestamp: null
      labels: { app.kubernetes.io/name: web }
    spec:
      containers:
        - name: app
          image: web:v1
          resources: { limits: { cpu: 1 } }
`;

test("every example passes", async () => {
  const { documents, remarks } = await readDocuments({ filename: ["examples"], recursive: true });
  const { remarks: found, checked } = checkDocuments(documents, assumedSettings());
  // These steps pin a revision that an earlier step stores, and each object is judged as new.
  expect([...remarks, ...found]).toMatchObject([
    { file: "examples/sidecarset-pin/2-by-version.yaml", severity: "warning" },
    { file: "examples/sidecarset-pin/3-by-revision.yaml", severity: "warning" },
  ]);
  expect(checked).toBeGreaterThan(20);
});

test("the schemas of Kubernetes' own types are current", () => {
  expect(readFileSync("src/api/builtin.generated.json", "utf8")).toBe(builtinSchemas());
});

test.for([
  ["replicas: 2", "replcas: 2", '6:3: error: CloneSet web: spec.replcas: unknown field; did you mean "replicas"?'],
  ["replicas: 2", "replicas: -1", "6:3: error: CloneSet web: spec.replicas: Invalid value: -1"],
  ["replicas: 2", "updateStrategy: { partition: 1 }", 'did you mean "rollingUpdate.partition"?'],
  [
    "image:",
    "imgae:",
    '16:11: error: CloneSet web: spec.template.spec.containers[0].imgae: unknown field; did you mean "image"?',
  ],
  ["- name:", "- nmae:", 'unknown field; did you mean "name"?'],
  ["cpu: 1", "cpu: 1GB", "17:34: error: CloneSet web: spec.template.spec.containers[0].resources.limits.cpu: Invalid"],
  [
    "labels: { app.kubernetes.io/name: web }",
    "labels: { app.kubernetes.io/name: no }",
    /^12:17: .*false: must be of type string; put it in quotes/,
  ],
  ["labels: { app.kubernetes.io/name: web }", "labels: { a: b }", /^12:7: .*does not match template/],
  [
    "kind: CloneSet",
    "kind: Cloneset",
    '2:1: error: Cloneset web: kind: Trimtab does not serve "Cloneset"; did you mean "CloneSet"?',
  ],
  ["apps.kruise.io", "apps.kuirse.io", 'did you mean "apps.kruise.io/v1beta1"?'],
  ["apps.kruise.io/v1beta1", "apps/v1", 'did you mean "apps.kruise.io/v1beta1"?'],
  ["v1beta1", "v1aplha1", 'did you mean "apps.kruise.io/v1alpha1"?'],
  ["name: web\nspec", "name: Web\nspec", "4:3: error: CloneSet Web: metadata.name"],
  ["replicas: 2", "replicas: 2\n  replicas: 3", '7:3: warning: "replicas" is given twice'],
  ["replicas: 2", "replicas: {{ .Values.replicas }}", "a template that has not been rendered"],
  ["kind: CloneSet", "kind:\u00a0CloneSet", "replace the no-break space (U+00A0)"],
  ["replicas: 2", "replicas: *count", "6:13: error: this alias has no anchor"],
  ["kind: CloneSet\n", "", "1:1: error: kind is not set"],
])("%s written as %s gets one remark, at its place", async ([right, wrong, expected]) => {
  expect(await check(WEB.replace(right, wrong))).toEqual([
    expect[typeof expected === "string" ? "stringContaining" : "stringMatching"](expected),
  ]);
});

const inYaml = (...objects) => objects.map((object) => stringify(object)).join("---\n");
const native = (metadata, kind = "Deployment", apiVersion = "apps/v1") => ({ apiVersion, kind, metadata });

test.for([
  ["apps.kruise.io", "app.kruise.io", /^1:1: warning: .*did you mean "apps.kruise.io\/v1beta1"/],
  ["apps.kruise.io", "policy.kruise.io", /^1:1: error: /],
  ["name: web\nspec", "name: web\n  namespace: my.shop\nspec", /^5:3: error: .*metadata.namespace/],
  ["name: web\nspec", "generateName: Web-\nspec", /^4:3: error: .*metadata.generateName/],
  ["name: web\nspec", "name: web\n  annotations: { a b: c }\nspec", /^5:18: error: .*not a valid key/],
  [
    "name: web\nspec",
    "name: web\n  labels: { policy.kruise.io/delete-protection: always }\nspec",
    /^5:13: warning: CloneSet web: metadata.labels.*has no effect.*did you mean "Always"/,
  ],
])("a suspicion is a warning, and a certain refusal an error: %s as %s", async ([right, wrong, expected]) => {
  expect(await check(WEB.replace(right, wrong))).toEqual([expect.stringMatching(expected)]);
});

test("settings and names are judged on Kubernetes' own kinds too", async () => {
  const annotations = {
    "policy.kruise.io/generate-pub": "True",
    "policy.kruise.io/generate-pub-maxUnavailable": "twenty",
  };
  const labels = { "policy.kruise.io/delete-protection": "always" };
  const input = inYaml(native({ name: "Web_1", annotations }), native({ name: "a.b", labels }, "Namespace", "v1"));
  expect(await check(input)).toEqual(
    [
      /^4:3: error: Deployment Web_1: metadata.name: Invalid value/,
      /^6:5: warning: .*generate-pub\]: has no effect.*did you mean "true"/,
      /^7:5: warning: .*maxUnavailable\]: has no effect.*such as "2" or "20%", not "twenty"/,
      /^12:3: error: Namespace a.b: metadata.name/,
      /^14:5: warning: .*did you mean "Always"/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

const strategy = { canary: { steps: [{ replicas: 1 }] } };
const REFERRERS = [
  ["Rollout", "rollouts.kruise.io/v1beta1", (workloadRef) => ({ workloadRef, strategy })],
  ["Rollout", "rollouts.kruise.io/v1alpha1", (workloadRef) => ({ objectRef: { workloadRef }, strategy })],
  ["PodUnavailableBudget", "policy.kruise.io/v1alpha1", (targetRef) => ({ targetRef, maxUnavailable: 1 })],
  ["WorkloadSpread", "apps.kruise.io/v1alpha1", (targetRef) => ({ targetRef, subsets: [{ name: "a" }] })],
  ["HorizontalPodAutoscaler", "autoscaling/v2", (scaleTargetRef) => ({ scaleTargetRef })],
];

test.for(REFERRERS)("a reference in a %s of %s is compared with the input", async ([kind, apiVersion, specFor]) => {
  const referrer = (to, namespace) => ({
    ...native({ name: "guard", namespace }, kind, apiVersion),
    spec: specFor({ apiVersion: "apps.kruise.io/v1alpha1", kind: "CloneSet", name: "web", ...to }),
  });
  const [web] = await objectsIn(WEB.replace("name: web\nspec", "name: web\n  namespace: shop\nspec"));
  const warnings = async (...objects) =>
    (await check(inYaml(...objects, web))).filter((line) => /warning: .*Ref/.test(line));
  for (const name of ["wbe", "we", "webb", "wab", "Web"])
    expect(await warnings(referrer({ name }))).toEqual([expect.stringMatching(/Ref.name: .*did you mean "web"\?/)]);
  expect(await warnings(referrer({ apiVersion: "app.kruise.io/v1alpha1" }))).toEqual([
    expect.stringContaining('did you mean "apps.kruise.io/v1beta1"'),
  ]);
  expect(await warnings(referrer({ name: "api" }), native({ name: "api" }))).toEqual([
    expect.stringContaining('did you mean the Deployment in "apps/v1"'),
  ]);
  for (const objects of [
    [referrer()],
    [referrer({ name: "api" })],
    [referrer({ name: "wab" }, "other")],
    [referrer({ name: "web2" }), referrer()],
  ])
    expect(await warnings(...objects)).toEqual([]);
});

test.for(["apps/v1 StatefulSet", "argoproj.io/v1alpha1 Rollout", "game.kruise.io/v1alpha1 GameServerSet"])(
  "%s passes untouched",
  async (name) => {
    const [apiVersion, kind] = name.split(" ");
    expect(await check(JSON.stringify({ apiVersion, kind, anything: 1 }))).toEqual([]);
  },
);

test("every way of writing the same objects reads the same", async () => {
  const [web] = await objectsIn(WEB);
  const json = JSON.stringify(web, null, "\t");
  const utf16 = Buffer.from(`\uFEFF${WEB}---\n${WEB}`.replaceAll("\n", "\r\n"), "utf16le");
  for (const input of [
    `---\n# Source: chart/empty.yaml\n---\n${WEB}---\n\n--- # next\n${WEB}...\n`,
    `\uFEFF${WEB}---\n\uFEFF${WEB}`,
    utf16,
    Buffer.from(utf16).swap16(),
    `${json}\n${json}`,
    JSON.stringify({ apiVersion: "v1", kind: "List", items: [web, web] }),
    JSON.stringify({ apiVersion: web.apiVersion, kind: "CloneSetList", items: [web, { ...web, kind: undefined }] }),
  ])
    expect(await objectsIn(input)).toEqual([web, web]);
});

test("scalars and merges mean what they mean to kubectl", async () => {
  const text = `{ apiVersion: v1, kind: A, list: [yes, Off, "no", 0644, 08, 1_000, 0x1F, 1e3, 12:30, 2026-01-01, ~, !!str 5, 1.2.3],
    base: &base { a: 1, b: 1 }, both: { <<: [*base, { a: 3, c: 3 }], b: 2 }, on: 1, __proto__: 1 }`;
  const [{ list, both, ...rest }] = await objectsIn(text);
  expect(list).toEqual([true, false, "no", 420, 8, 1000, 31, 1000, "12:30", "2026-01-01", null, "5", "1.2.3"]);
  expect(both).toEqual({ a: 1, b: 2, c: 3 });
  expect(Object.keys(rest)).toEqual(["apiVersion", "kind", "base", "true", "__proto__"]);
});

test("a fault in an item of a List is located in that item", async () => {
  const list = `apiVersion: v1\nkind: List\nitems:\n- ${WEB.replace("replicas", "replica").replaceAll("\n", "\n  ")}`;
  expect(await check(list)).toEqual([expect.stringMatching(/^9:5: error/)]);
});

test.for([
  [
    "aliases",
    Array.from({ length: 30 }, (_, i) => `a${i}: &a${i} [${i ? `*a${i - 1}, `.repeat(9) : ""}x]`).join("\n"),
    "over 500000 values",
  ],
  ["brackets", "[".repeat(100_000), "nests deeper"],
  [
    "nested aliases",
    Array.from({ length: 200 }, (_, i) => `a${i}: &a${i} [${i ? `*a${i - 1}` : ""}]`).join("\n"),
    "nests deeper",
  ],
  ["dashes", "- ".repeat(100_000), "nests deeper than 100 levels"],
  ["explicit keys", "? ".repeat(100_000), "nests deeper than 100 levels"],
  ["a list", "- 1\n".repeat(3_500_000), "over 2500000 tokens"],
  ["documents", "---\n".repeat(100_001), "over 100000 documents"],
  [
    "aliases in many documents",
    `---\na: &a [${"x,".repeat(600)}]\nb: [${"*a ,".repeat(600)}]\n`.repeat(6),
    "the file has over 2000000 values",
  ],
  ["stray commas", `[${",".repeat(100_000)}]`, "Unexpected , in flow sequence"],
  ["an unclosed string", `{"a${'\\"'.repeat(200_000)}`, "error: "],
  ["one object", WEB.replace("web:v1", "v".repeat(3 * 2 ** 20)), "larger than 3 MiB"],
  ["size", "#".repeat(17 * 2 ** 20), "larger than 16 MiB"],
])("too much in %s is refused", async ([, input, expected]) => {
  expect(await check(input)).toEqual([expect.stringContaining(expected)]);
});

test("the deepest nesting that is allowed is read, in either style", async () => {
  for (const nested of [`\n  ${"- ".repeat(99)}x`, `${"[".repeat(99)}x${"]".repeat(99)}`])
    expect(await check(`apiVersion: v1\nkind: A\nlist: ${nested}`)).toEqual([]);
});

test("of 30,000 unknown keys the first hundred are shown, and any can be located", async () => {
  const keys = Array.from({ length: 30_000 }, (_, i) => `k.${i}`);
  const { documents } = await read(WEB + keys.map((key) => `  ${key}: 1\n`).join(""));
  const { remarks } = checkDocuments(documents, assumedSettings());
  expect([remarks.length, remarks.at(-1).message]).toEqual([101, "this and 29899 more errors are not shown"]);
  expect(keys.filter((key, i) => documents[0].locate(`spec.${key}`).line !== 18 + i)).toEqual([]);
});

const manifest = (apiVersion, kind, name, spec, annotations) =>
  `${stringify({ apiVersion, kind, metadata: { name, annotations }, spec })}---\n`;
const workloadRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };

test.for([
  { version: "v1beta1", target: { workloadRef } },
  { version: "v1alpha1", target: { objectRef: { workloadRef } } },
])(
  "a $version Rollout is told what its router cannot express, and of a route's name that is a letter off",
  async ({ version, target }) => {
    const headers = ["a", "b"].map((name) => ({ name, value: "x" }));
    const trafficRoutings = [{ service: "wbe", ingress: { name: "shpo" }, gateway: { httpRouteName: "elsewhere" } }];
    const strategy = { canary: { steps: [{ replicas: 1, matches: [{ headers }] }], trafficRoutings } };
    const found = await check(
      manifest(`rollouts.kruise.io/${version}`, "Rollout", "web", { ...target, strategy }) +
        manifest("v1", "Service", "web") +
        manifest("networking.k8s.io/v1", "Ingress", "shop") +
        manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "web"),
    );
    expect(found).toEqual([
      expect.stringMatching(
        /warning: .*trafficRoutings\[0\].service: the input has no Service "wbe"; did you mean "web"/,
      ),
      expect.stringMatching(/warning: .*trafficRoutings\[0\].ingress.name: .*did you mean "shop"/),
      expect.stringMatching(/warning: .*steps\[0\].matches\[0\].headers\[1\]: is ignored/),
    ]);
  },
);

test("references to and from a TrafficRouting are compared with the input", async () => {
  const objectRef = [{ service: "web", ingress: { name: "shpo", classType: "mse" } }];
  const strategy = { canary: { steps: [{ replicas: 1 }], trafficRoutingRef: "shaerd" } };
  const found = await check(
    manifest("rollouts.kruise.io/v1beta1", "Rollout", "web", { workloadRef, strategy }) +
      manifest("rollouts.kruise.io/v1alpha1", "TrafficRouting", "shared", { objectRef, strategy: { weight: 5 } }) +
      manifest("networking.k8s.io/v1", "Ingress", "shop"),
  );
  expect(found.filter((line) => line.includes("did you mean"))).toEqual([
    expect.stringMatching(/canary.trafficRoutingRef: .*did you mean "shared"/),
    expect.stringMatching(/spec.objectRef\[0\].ingress.name: .*did you mean "shop"/),
  ]);
});

test.for(["*hunter2", "|hunter2", ">hunter2", "]hunter2"])("the unquoted password %s is not printed", async (value) => {
  const remarks = await check(`apiVersion: v1\nkind: Secret\nstringData:\n  password: ${value}\n`);
  expect(remarks).toEqual([expect.stringMatching(/^4:\d+: error: (?!.*hunter2)/)]);
});
