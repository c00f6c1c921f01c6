import { describe, expect, test } from "vitest";
import { CLAIMS, PODS, REVISIONS } from "#kube/resource";
import { claimTemplate, statefulSet } from "../../../test/support/kinds/advanced.ts";
import { cloneSet } from "../../../test/support/kinds/cloneset.ts";
import { actionsOf, cachedPod, ownedBy } from "../../../test/support/unit/passes.ts";
import { contextOf, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { PLANS } from "../../../test/support/unit/set-plans.ts";

const RECORD = "trimtab.io/claim-templates";
const MOUNT = { container: { volumeMounts: [{ name: "data", mountPath: "/data" }] } };
const DEVICE = { container: { volumeDevices: [{ name: "data", devicePath: "/dev/data" }] } };
const IN_INIT = { pod: { initContainers: [{ name: "init", image: "init", ...MOUNT.container }] } };
const DISPLACING = { ...MOUNT, pod: { volumes: [{ name: "data", emptyDir: {} }] } };

describe.for([
  ["CloneSet", cloneSet],
  ["StatefulSet", (options) => statefulSet({ podManagementPolicy: "Parallel", ...options })],
] as const)("a %s", ([kind, manifest]) => {
  const setOf = (options) => ({ ...manifest({ replicas: 2, ...options }), metadata: meta("web") });
  function plan(options, revisions = [], { pods = [], claims = [] } = {}) {
    const set = { ...setOf(options), status: { observedGeneration: 1, currentRevision: revisions[0]?.metadata.name } };
    const view = viewOf([
      [REVISIONS, revisions],
      [PODS, pods],
      [CLAIMS, claims],
    ]);
    return PLANS[kind](set, contextOf({ view }));
  }
  function revisionOf(options, earlier = []) {
    const { metadata, ...rest } = plan(options, earlier).actions[0].writes[0].object;
    return { ...rest, metadata: meta(metadata.name, metadata) };
  }
  /** The writes that make one pod, after the claim template and its use are dropped behind this partition. */
  function creation(old, partition, objects?) {
    const options = { rolling: { partition } };
    const result = plan(options, [old, revisionOf(options, [old])], objects);
    return actionsOf(result, "create pod")[0].writes.map(({ object }) => object);
  }
  const volumeFor = ({ metadata }) => [{ name: "data", persistentVolumeClaim: { claimName: `data-${metadata.name}` } }];

  test.for([MOUNT, DEVICE, IN_INIT, DISPLACING])("gives an old pod with %j the claim of a dropped template", (use) => {
    const old = revisionOf({ ...use, volumeClaimTemplates: [claimTemplate("3Gi")] });
    const [claim, pod] = creation(old, 2);
    expect(claim).toMatchObject({ metadata: { name: `data-${pod.metadata.name}` }, spec: claimTemplate("3Gi").spec });
    expect(pod.spec.volumes).toEqual(volumeFor(pod));
    expect(creation(old, 0).map(({ spec }) => spec.volumes)).toEqual([[]]);
  });

  test.for([undefined, "{", '[{"metadata":7}]'])("copies another pod's claim if the record is %s", (text) => {
    const old = revisionOf({ ...DEVICE, volumeClaimTemplates: [claimTemplate()] });
    old.metadata.annotations[RECORD] = text;
    const labels = { app: "web", "controller-revision-hash": old.metadata.name };
    const pods = [cachedPod("web-1", { labels, ownerReferences: ownedBy(setOf()) })];
    const claims = [{ metadata: meta("data-web-1"), spec: claimTemplate("5Gi").spec }];
    const [claim, pod] = creation(old, 2, { pods, claims });
    expect([claim.spec, pod.spec.volumes]).toEqual([
      claimTemplate("5Gi", { volumeMode: "Block" }).spec,
      volumeFor(pod),
    ]);
  });

  test("keeps the record up to date while the revision is the template's", () => {
    const revision = revisionOf({ ...DISPLACING, volumeClaimTemplates: [claimTemplate()] });
    const recorded = (volumeClaimTemplates) =>
      actionsOf(plan({ ...DISPLACING, volumeClaimTemplates }, [revision]), "annotate revision").map(({ writes }) =>
        JSON.parse(writes[0].patch.metadata.annotations[RECORD]),
      );
    expect([recorded([claimTemplate()]), recorded([claimTemplate("2Gi")]), recorded([])]).toEqual([
      [],
      [[claimTemplate("2Gi")]],
      [null],
    ]);
  });
});
