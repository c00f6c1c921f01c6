/** Puts right a pod that the set has nothing new to ask of. */
import { LABEL } from "../../api/keys.ts";
import type { Action } from "../../runtime/plan.ts";
import { bearsAll, enterState, type LifecycleState } from "../../workload/lifecycle/hooks.ts";
import { isUpdating, syncPod, type Upkeep } from "../../workload/lifecycle/sync-pod.ts";
import { patchPod } from "../../workload/pod/pod.ts";
import { identityLabels, newClaim } from "./create.ts";
import type { Snapshot, StatefulPod } from "./snapshot.ts";
import type { Updating } from "./update.ts";

export const REPAIR_POD = "repair pod";

function repairOf(snapshot: Snapshot, member: StatefulPod): Action | undefined {
  const { pod, name, rank, storage } = member;
  const about = { what: REPAIR_POD, subject: name, events: { done: "SuccessfulUpdate", failed: "FailedUpdate" } };
  if (pod.metadata.labels?.[LABEL.podName] !== name) {
    const writes = [patchPod(pod, { metadata: { labels: identityLabels(snapshot, member) } }, "uid")];
    return { ...about, reason: `its label ${LABEL.podName} is wrong`, writes };
  }
  const waiting = pod.status.phase === "Pending" && rank !== undefined;
  const lost = waiting ? storage.filter((each) => !each.claim && pod.spec.claims.includes(each.name)) : [];
  if (lost.length === 0) return undefined;
  return {
    ...about,
    reason: "it cannot start without its claims",
    writes: lost.map((each) => newClaim(snapshot, member, each)),
  };
}

/** Brings a pod back from the preDelete hook. The next pass restores its readiness. */
function recall({ set, context }: Snapshot, { pod, name }: StatefulPod): Action {
  const settled: LifecycleState = bearsAll(pod, set.spec.lifecycle?.preNormal) ? "Normal" : "PreparingNormal";
  const change = enterState(pod, isUpdating(pod, context) ? "Updating" : settled, context.now);
  return {
    what: "keep pod",
    subject: name,
    reason: "nothing calls for its deletion any more",
    writes: [patchPod(pod, change ?? {}, "version")],
  };
}

export function syncMember(snapshot: Snapshot, member: StatefulPod, due: Updating["due"]): Upkeep {
  const { lifecycle } = snapshot.set.spec;
  // Nothing in a finished pod is worth repairing, but its hook can still hold up its replacement.
  if (!member.active)
    return { wait: member.leaving ? syncPod(member.pod, { lifecycle }, snapshot.context).wait : undefined };
  const fate = due.get(member.name);
  if (member.leaving && member.rank !== undefined && fate !== "deletion") return { action: recall(snapshot, member) };
  const repair = repairOf(snapshot, member);
  if (repair) return { action: repair };
  return syncPod(member.pod, { lifecycle, due: fate !== undefined }, snapshot.context);
}
