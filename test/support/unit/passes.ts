/** Reading plans, and making the pods that they are made from. */
import { REVISIONS } from "#kube/resource";
import { slimPod } from "#workload/pod/pod";
import { hashRevision, revisionData } from "#workload/revisions/revisions";
import { LONG_AGO, meta } from "./plans.ts";

export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true },
];
const withImage = (template, image) => ({
  ...template,
  spec: { ...template.spec, containers: [{ ...template.spec.containers[0], image }] },
});
export const hashFor = (set, image) => hashRevision(revisionData(withImage(set.spec.template, image)), 0);

/** An entry for `viewOf`: one revision of the set for each image, the last being the newest. */
export function revisionsOf(set, images) {
  const revisions = images.map((image, i) => ({
    metadata: meta(`web-${hashFor(set, image)}`, { labels: { app: "web" }, ownerReferences: ownedBy(set) }),
    revision: i + 1,
    data: revisionData(withImage(set.spec.template, image)),
  }));
  return [REVISIONS, revisions];
}

/** A cached pod with both gates open, whose container has been ready for hours unless `ready` or `phase` say otherwise. */
export function cachedPod(
  name,
  { image = "web:v1", ready = true, phase = "Running", restarts = [0], spec, ...metadata },
) {
  const gates = ["InPlaceUpdateReady", "KruisePodReady"];
  const conditions = [
    { type: "Ready", status: ready && phase === "Running" ? "True" : "False", lastTransitionTime: LONG_AGO },
    ...gates.map((type) => ({ type, status: "True" })),
  ];
  const statuses = restarts.map((restartCount) => ({ name: "app", image, imageID: image, ready, restartCount }));
  return slimPod({
    metadata: meta(name, metadata),
    spec: {
      containers: [{ name: "app", image }],
      readinessGates: gates.map((conditionType) => ({ conditionType })),
      ...spec,
    },
    status: { phase, conditions, containerStatuses: statuses.slice(0, 1), initContainerStatuses: statuses.slice(1) },
  });
}

/** Ready nodes `n0`, `n1`, …. `special` has further fields by number. */
export function nodesUpTo(count, special = {}) {
  return Array.from({ length: count }, (_, i) => {
    const { labels, ...rest } = special[i] ?? {};
    return {
      metadata: meta(`n${i}`, { namespace: undefined, labels }),
      status: { allocatable: { pods: "110", cpu: "2" } },
      readySince: 0,
      ...rest,
    };
  });
}

export const tainted = (effect) => ({ spec: { taints: [{ key: "busy", effect }] } });

export const actionsOf = (plan, what) => (plan.actions ?? []).filter((action) => action.what === what);
export const subjectsOf = (plan, what) => actionsOf(plan, what).map(({ subject }) => subject);
export const createdBy = (plan, what = "create pod") => actionsOf(plan, what).map(({ writes }) => writes.at(-1).object);
export const reasonsOf = (plan) => (plan.waits ?? []).map(({ reason }) => reason.name);
