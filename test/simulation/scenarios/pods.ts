/** What is true of a pod, judged without the product's own code. */
import { PODS } from "#kube/resource";

export const STATE = "lifecycle.apps.kruise.io/state";
/** Longer than any watch is late or any replica frozen. */
export const NEWS_DELAY = 45_000;

const condition = (pod, type) => pod.status.conditions?.find((each) => each.type === type);

export const isActive = (pod) =>
  !!pod && !pod.metadata.deletionTimestamp && !["Succeeded", "Failed"].includes(pod.status.phase);

export function isReady(pod) {
  const gates = (pod?.spec.readinessGates ?? []).map(({ conditionType }) => conditionType);
  return isActive(pod) && ["Ready", ...gates].every((type) => condition(pod, type)?.status === "True");
}

export function isAvailable(world, pod, minReadySeconds = 0) {
  if (!isReady(pod) || (pod.metadata.labels[STATE] ?? "Normal") !== "Normal") return false;
  return Date.parse(condition(pod, "Ready").lastTransitionTime) + minReadySeconds * 1000 <= world.clock.now();
}

/** Passing minReadySeconds is no write, so no precondition can notice it between a plan and its action. */
export const wasPlainlyAvailable = (world, pod, minReadySeconds) =>
  isAvailable(world, pod, minReadySeconds && minReadySeconds + 3);

export { percentOf } from "../../support/kinds/release-workloads.ts";

/** Counts pods that went down by other hands so recently that the manager may not know. */
export function recentAccidents(world) {
  const times = [];
  world.onChange(
    PODS,
    ({ old, next, by }) => by === "accident" && isActive(old) && !isActive(next) && times.push(world.clock.time),
  );
  return () => times.filter((time) => time > world.clock.time - NEWS_DELAY).length;
}

/** The pod is deleted by someone else, or evicted by its kubelet. */
export async function accident(world, pod) {
  if (world.dice.chance(0.5)) await world.as("accident").delete(PODS, pod);
  else finish(world, pod, "Failed", "accident");
}

export const finish = (world, pod, phase, who) =>
  world.store.write(PODS, pod, { ...pod, status: { ...pod.status, phase } }, who);

export const costOf = ({ metadata }) =>
  Number(metadata.annotations?.["controller.kubernetes.io/pod-deletion-cost"] ?? 0);
