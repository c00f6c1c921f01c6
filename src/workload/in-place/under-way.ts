import { GATE_CONDITION } from "#api/keys";
import { findCondition } from "#kube/conditions";
import { controllerOf } from "#kube/objects";
import { underWay } from "#runtime/feature";
import { stateOf, UPDATE_HOLDER } from "../lifecycle/hooks.ts";
import { isActive, type Pod, podSource } from "../pod/pod.ts";
import { holdersOf, sameHolder } from "../pod/readiness-gates.ts";
import { containersOf, laterChanges, readGrace, readState } from "./state.ts";

function needsUs(pod: Pod): boolean {
  const state = readState(pod);
  return (
    findCondition(pod.status.conditions, GATE_CONDITION.inPlaceUpdate)?.status === "False" ||
    readGrace(pod) !== undefined ||
    (typeof state === "object" && containersOf(laterChanges(state)).length > 0) ||
    stateOf(pod) === "PreparingUpdate" ||
    stateOf(pod) === "Updating" ||
    holdersOf(pod).some((holder) => sameHolder(holder, UPDATE_HOLDER))
  );
}

/** With no manager, a pod in mid-update would stay unready for ever. One with no controller is never finished anyway. */
export const IN_PLACE_UPDATES = underWay(podSource, (pod) =>
  isActive(pod) && controllerOf(pod) && needsUs(pod) ? "is being updated in place" : undefined,
);
