import { GATE_CONDITION } from "../../api/keys.ts";
import { findCondition } from "../../kube/conditions.ts";
import { controllerOf } from "../../kube/objects.ts";
import { underWay } from "../../runtime/feature.ts";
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

/** Without a manager such a pod would stay unready, or half updated, for good. No manager finishes one that its workload has let go. */
export const IN_PLACE_UPDATES = underWay(podSource, (pod) =>
  isActive(pod) && controllerOf(pod) && needsUs(pod) ? "is being updated in place" : undefined,
);
