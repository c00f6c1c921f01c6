/** What a release waits for, and where Kubernetes has got the better of it, as its status and events say it. */
import { findCondition, withCondition } from "../../../kube/conditions.ts";
import type { Wait } from "../../../runtime/plan.ts";
import { describePod } from "../../../workload/overview.ts";
import type { Pod } from "../../../workload/pod.ts";
import { kubectlHint, rolloutHint, whyHint } from "../hints.ts";
import { movementOf } from "../hold/controller.ts";
import { type Move, notice, type Scene } from "./scene.ts";

export const EXCEPTION = "HoldException";
const LASTING = 10_000;

export function ailingPods({ observed: { updated, ready } }: Scene): Pod[] {
  const well = new Set(ready);
  return updated.filter((pod) => !well.has(pod));
}

/** Names what holds the pods up: the style's own obstacle, a new pod, or another one that uses up the budget. */
export function waitForPods(scene: Scene, reason: string, facts: string): Wait {
  const { rollout, hold, observed, context } = scene;
  const [obstacle] = (hold && movementOf({ ...scene, hold }).waits) ?? [];
  const why = `see ${whyHint(rollout)}`;
  if (obstacle) return { reason, message: `${facts}, because ${obstacle.message}`, remedy: why };
  const rows = [...ailingPods(scene), ...observed.pods.filter((pod) => !observed.available.has(pod))].map((pod) => ({
    name: pod.metadata.name,
    ...describePod(pod, 0, context.now),
  }));
  const worst = rows.find(({ health }) => health === "bad") ?? rows[0];
  const state = worst?.state === "Available" ? "waiting out minReadySeconds" : worst?.state;
  const back = hold && hold.ending !== "back" ? `, or go back with ${rolloutHint("undo", rollout)}` : "";
  return { reason, message: worst ? `${facts}, and pod ${worst.name} is ${state}` : facts, remedy: why + back };
}

/** The workload's controller lags for a moment after each write, so the status says so only once it lasts. */
export function behind({ rollout, kind, workload, hold, context }: Scene): Move {
  const { status } = rollout;
  const message = "the workload's own controller has not caught up with its spec";
  const waits = [{ reason: "WorkloadBehind", message, remedy: `see ${kubectlHint("describe", kind, workload)}` }];
  const wakeAt = (context.waitingSince?.get("WorkloadBehind") ?? context.now) + LASTING;
  if (!hold || status?.observedGeneration !== rollout.metadata.generation) return { waits };
  return context.now < wakeAt
    ? { waits, wakeAt }
    : { waits, status: { ...status, message: status?.message?.split("; ")[0] } };
}

function withException(scene: Scene, move: Move): Move {
  const { hold, observed, context } = scene;
  if (!move.status || !hold || !observed.settled) return move;
  const { exception } = movementOf({ ...scene, hold });
  const old = findCondition(move.status.conditions, EXCEPTION);
  if (!exception && !old) return move;
  // One that is over keeps its message, so that a short one can still be read.
  const condition = {
    type: EXCEPTION,
    status: exception ? "True" : "False",
    reason: old?.reason,
    message: old?.message,
    ...exception,
  };
  const fresh = exception && (old?.status !== "True" || old.reason !== exception.reason);
  return {
    ...move,
    status: { ...move.status, conditions: withCondition(move.status.conditions, condition, context.now) },
    effects: [...(move.effects ?? []), ...(fresh ? notice(scene, exception.message, "Warning", exception.reason) : [])],
  };
}

/** Puts each wait's cause and remedy in the status. */
export function explained(scene: Scene, move: Move): Move {
  const reported = withException(scene, move);
  const { status, waits = [] } = reported;
  const notes = waits.flatMap(({ message, remedy }) => (remedy ? [`${message}: ${remedy}`] : []));
  return status ? { ...reported, status: { ...status, message: [status.message, ...notes].join("; ") } } : reported;
}
