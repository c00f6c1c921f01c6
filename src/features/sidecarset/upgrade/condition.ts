/** The pod condition that says, for each set, whether the pod can take its upgrade. */
import { findCondition, transition } from "#kube/conditions";
import { isObject, type JsonObject, parseUserJson } from "#kube/json";
import { entry, keyOf } from "#kube/objects";
import { type Action, type ActionType, act } from "#runtime/actions";
import { type Pod, patchPod } from "#workload/pod/pod";
import { withRecord } from "../records.ts";

const TYPE = "SidecarSetUpgradable";
const SET_CONDITION: ActionType = { what: `set ${TYPE} on pod` };

function verdictsOf(pod: Pod): JsonObject {
  const verdicts = parseUserJson(findCondition(pod.status.conditions, TYPE)?.message);
  return isObject(verdicts) ? verdicts : {};
}

/** Updates the condition. With no verdict, an earlier `true` stays and an earlier `false` is removed. */
export function recordVerdict(pod: Pod, set: string, verdict: boolean | undefined, now: number): Action[] {
  const verdicts = verdictsOf(pod);
  const old = entry(verdicts, set);
  if (old === verdict || (verdict === undefined && old !== false)) return [];
  const blocked = Object.values({ ...verdicts, [set]: verdict }).includes(false);
  const condition = {
    type: TYPE,
    status: blocked ? "False" : "True",
    reason: blocked ? "UpdateImmutableField" : "AllSidecarsetUpgradable",
    message: withRecord(verdicts, set, verdict),
  };
  const body = { status: { conditions: [transition(pod.status.conditions, condition, now)] } };
  const reason = verdict === false ? "only a new pod can have the latest sidecars" : "nothing is in the way";
  return [act(SET_CONDITION, keyOf(pod.metadata), reason, patchPod(pod, body, "version", "status"))];
}
