import fc from "fast-check";
import { expect, test } from "vitest";
import { templateIdOf } from "#workload/native/deployment";
import { meta } from "../../../test/support/unit/plans.ts";
import { CLONESET, DEPLOYMENT } from "../kinds.ts";
import { converted } from "./convert.ts";
import { isFinished, isUnderWay, nextStep, obstaclesOf, takesTemplate, totalOf } from "./plan.ts";

const templateOf = (image) => ({
  metadata: { labels: { app: "web" } },
  spec: { containers: [{ name: "app", image }] },
});

function side(
  type,
  replicas,
  { record, image = "web:v1", pods = replicas, available = pods, updated = pods, spec, metadata } = {},
) {
  const stored = record && {
    to: "CloneSet",
    total: 4,
    replicas,
    template: templateIdOf(templateOf("web:v1")),
    ...record,
  };
  const workload = {
    metadata: meta("web", { annotations: stored && { "trimtab.io/migration": JSON.stringify(stored) }, ...metadata }),
    spec: { replicas, selector: { matchLabels: { app: "web" } }, template: templateOf(image), ...spec },
    status: { observedGeneration: 1, replicas: pods, updatedReplicas: updated },
  };
  return { type, name: "web", workload, pods, available };
}

const onward = (source, target) => ({
  source: side(DEPLOYMENT, ...source),
  target: target && side(CLONESET, ...target),
  to: CLONESET,
});
const back = (source, target) => ({
  source: side(CLONESET, ...source),
  target: target && side(DEPLOYMENT, ...target),
  to: DEPLOYMENT,
});
const [MOVING, EMPTIED] = [{ record: {} }, { record: { emptied: true } }];

test.for([
  ["at the start, the source's", onward([3]), 3],
  ["in mid-migration, the recorded one and not the sum", onward([2, MOVING], [3, MOVING]), 4],
  ["on the way back from there, the same", back([3, MOVING], [2, MOVING]), 4],
  ["after the target was deleted, the recorded one", onward([2, MOVING]), 4],
  ["on the way back after the end, the present size", back([7], [0, EMPTIED]), 7],
])("the total is, %s", ([, pair, total]) => expect([totalOf(pair), obstaclesOf(pair, false)]).toEqual([total, []]));

test("a record that kubectl rollout undo has brought back is no migration under way", () => {
  const pair = onward([6, { record: { to: "Deployment" }, image: "web:v9" }], [0, EMPTIED]);
  expect([isUnderWay(pair), totalOf(pair), takesTemplate(pair.target)]).toEqual([false, 6, true]);
});

test("it is finished only once the source's record says so", () => {
  expect([MOVING, EMPTIED].map((source) => isFinished(onward([0, source], [4, MOVING])))).toEqual([false, true]);
});

test.for([
  ["Recreate", onward([3, { spec: { strategy: { type: "Recreate" } } }])],
  ["is paused", onward([3, { spec: { paused: true } }])],
  ["earlier template", onward([3, { updated: 1 }])],
  [
    "belongs to Operator db",
    onward([3, { metadata: { ownerReferences: [{ kind: "Operator", name: "db", controller: true }] } }]),
  ],
  ["another spec.template", onward([3], [0, { image: "web:v2" }])],
  ["pass --replicas", onward([3, EMPTIED], [3])],
  ["deletes its claims", back([3, { spec: { volumeClaimTemplates: [{}] } }])],
  ["from 2 to 5", onward([5, { record: { replicas: 2 } }], [3, MOVING])],
  ["changed the template", onward([2, { record: {}, image: "web:v2" }], [3, MOVING])],
])("it is refused: %s", ([text, pair]) => expect(obstaclesOf(pair, false)).toEqual([expect.stringContaining(text)]));

test("a broken update of the CloneSet does not bar the way back", () => {
  const pair = back([3, { record: {}, image: "web:broken", updated: 1, available: 2 }], [2, MOVING]);
  expect(obstaclesOf(pair, false)).toEqual([]);
  expect(nextStep(pair, 4, 1)).toEqual({ scale: pair.source, replicas: 2 });
});

test("however pods lag and the direction changes, available pods never dip, and it ends", () => {
  const event = fc.constantFrom("step", "step", "step", "sync 0", "sync 1", "ready 0", "ready 1", "turn");
  fc.assert(
    fc.property(
      fc.nat(6),
      fc.integer({ min: 1, max: 4 }),
      fc.array(event, { maxLength: 80, size: "max" }),
      (total, surge, events) => {
        const sets = [
          { type: DEPLOYMENT, replicas: total, pods: total, available: total },
          { type: CLONESET, replicas: 0, pods: 0, available: 0 },
        ];
        let [order, fewest, most, step] = [sets, total, total];
        const settling = Array(20).fill(["step", "sync 0", "sync 1", "ready 0", "ready 1"]).flat();
        for (const [what, index] of [...events, ...settling].map((each) => each.split(" "))) {
          const set = sets[index];
          if (what === "turn") order = order.toReversed();
          if (what === "ready") set.available = Math.min(set.available + 1, set.pods);
          // Both controllers remove unready pods first.
          if (what === "sync")
            Object.assign(set, { pods: set.replicas, available: Math.min(set.available, set.replicas) });
          if (what === "step") {
            const [source, target] = order.map(({ type, replicas, ...counts }) => side(type, replicas, counts));
            step = nextStep({ source, target, to: target.type }, total, surge);
            if (step.scale) order[step.scale === source ? 0 : 1].replicas = step.replicas;
          }
          fewest = Math.min(fewest, sets[0].available + sets[1].available);
          most = Math.max(most, sets[0].pods + sets[1].pods);
        }
        expect(fewest).toBe(total);
        expect(most).toBeLessThanOrEqual(total + surge);
        expect([step, ...order.map(({ available }) => available)]).toEqual(["done", 0, total]);
      },
    ),
    { seed: 22, numRuns: 300 },
  );
});

test("the new workload gets its owner's metadata, and nothing by which a tool would prune it", () => {
  const metadata = {
    finalizers: ["example.com/hold"],
    labels: {
      team: "shop",
      "kustomize.toolkit.fluxcd.io/name": "apps",
      "rollouts.kruise.io/workload-type": "deployment",
    },
    annotations: {
      "policy.kruise.io/generate-pub": "true",
      "deployment.kubernetes.io/revision": "7",
      "argocd.argoproj.io/tracking-id": "web:apps/Deployment:shop/web",
      "kubectl.kubernetes.io/last-applied-configuration": "{}",
    },
  };
  const spec = { minReadySeconds: 5, strategy: { rollingUpdate: { maxSurge: 2, maxUnavailable: 0 } } };
  const manifest = converted(side(DEPLOYMENT, 3, { metadata, spec }).workload, CLONESET, 3);
  expect(manifest.metadata).toEqual({
    name: "web",
    namespace: "shop",
    labels: { team: "shop" },
    annotations: { "policy.kruise.io/generate-pub": "true" },
  });
  expect(converted(manifest, DEPLOYMENT, 3).spec).toMatchObject(spec);
});

test("a source that was only scaled to 0 has not been migrated", () => {
  const stranger = onward([0], [2, { image: "other:v1" }]);
  expect([isFinished(back([0, { image: "web:v9" }], [0, EMPTIED])), isFinished(stranger)]).toEqual([false, false]);
  expect(obstaclesOf(stranger, false)).toContainEqual(expect.stringContaining("has pods of its own"));
});
