/** Pods that their record keeps from being scheduled. The pin stays, because data may depend on it. */
import type { PersistentPodState } from "#api/persistent-pod-state/schema";
import { STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import { findCondition } from "#kube/conditions";
import type { StringMap } from "#kube/objects";
import { PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Wait, waitReason } from "#runtime/plan";
import { readLive, type View } from "#runtime/view";
import { isActive, type Pod } from "#workload/pod/pod";
import { nodeSource } from "#workload/sources";
import { describeLabels, pinsOn } from "./pins.ts";

const PINNED = waitReason("PinnedPodUnschedulable", "make room where it is pinned, or run `trimtab forget`");

/** What is wrong with the nodes that have these labels, if that can be seen from the nodes alone. */
export function obstacleAt(matchLabels: StringMap, view: View): string | undefined {
  const all = view.all(nodeSource);
  // To a user who may not list nodes there are none.
  if (all.length === 0) return undefined;
  const nodes = all.filter(({ metadata }) => matches({ matchLabels }, metadata.labels));
  if (nodes.length === 0) return "no node has that";
  const usable = nodes.some(({ spec, readySince }) => readySince !== undefined && !spec?.unschedulable);
  return usable ? undefined : "every such node is cordoned or not ready";
}

export function strandedWait(state: PersistentPodState, pod: Pod, view: View): Wait | undefined {
  const { name, namespace, annotations } = pod.metadata;
  const unschedulable = isActive(pod) && findCondition(pod.status.conditions, "PodScheduled")?.status === "False";
  if (!unschedulable || annotations?.[STATE_ANNOTATION.injected] !== state.metadata.name) return undefined;
  const whole = readLive(view, PODS, { namespace, name });
  const pins = whole && pinsOn(whole, state);
  if (!pins) return undefined;
  const obstacle = obstacleAt(pins, view) ?? "the scheduler finds no such node that fits";
  return {
    reason: PINNED,
    subject: name,
    message: `pod ${name} must return to ${describeLabels(pins)}, and ${obstacle}`,
    remedy: `provide such a node; or, if no data depends on that place, run \`trimtab forget pod/${name} -n ${namespace}\``,
    event: "Warning",
    passive: true,
  };
}
