/** Our own kinds obey the allowance directly. Their partition reflects it, and holds them if the record is lost. */
import { type Hold, shareOf, type Values } from "../../../api/rollout/hold.ts";
import { type IntOrPercent, intOrPercentProblems, partitionOf } from "../../../kube/int-or-percent.ts";
import type { Problem } from "../../../kube/problem.ts";
import type { Wait } from "../../../runtime/plan.ts";
import { kubectlHint } from "../hints.ts";
import { replicasOf, type Target, type WorkloadKind } from "../kinds/kind.ts";
import { countProblems, HOLD_ALL, mustBe, PARTITION, sizeIn, UPDATE_TYPE, valueAt } from "./fields.ts";
import type { Style, Subject } from "./style.ts";

export const UPDATE_PAUSED = "updateStrategy.rollingUpdate.paused";

/** A percentage, where one is exact, keeps the step's share when a CloneSet is scaled. */
function cloneSetPartition(size: IntOrPercent, replicas: number): IntOrPercent {
  const staying = replicas - shareOf(size, replicas);
  const share = Math.max(Math.floor((100 * staying) / replicas), Math.min(staying, 1));
  return typeof size === "string" && partitionOf(`${share}%`, replicas) === staying && replicas > 0
    ? `${share}%`
    : staying;
}

function reflection(type: WorkloadKind["type"], { size }: Hold, workload: Target): IntOrPercent {
  if (type === "cloneset") return size === undefined ? "100%" : cloneSetPartition(size, replicasOf(workload));
  const nodes = valueAt(workload.status, "desiredNumberScheduled");
  const replicas = typeof nodes === "number" ? nodes : replicasOf(workload);
  return size === undefined ? HOLD_ALL : replicas - shareOf(size, replicas);
}

function standstill({ kind, workload, hold }: Subject): Wait[] {
  const edit = kubectlHint("edit", kind, workload);
  if (valueAt(workload.spec, UPDATE_TYPE) === "OnDelete")
    return [{ reason: "OnDelete", message: `its update type is OnDelete; delete old pods, or change it with ${edit}` }];
  return hold.held[UPDATE_PAUSED] === true
    ? [{ reason: "Paused", message: `its update is paused; unpause it with ${edit}` }]
    : [];
}

export function partitionStyle(type: WorkloadKind["type"]): Style {
  function values(hold: Hold, workload: Target): Values {
    if (valueAt(workload.spec, UPDATE_TYPE) === "OnDelete") return hold.own;
    const paused = hold.own[UPDATE_PAUSED];
    return { [PARTITION]: reflection(type, hold, workload), [UPDATE_PAUSED]: paused && !hold.unpaused };
  }
  function problems(own: Values): Problem[] {
    const partition = sizeIn(own, PARTITION);
    return [
      ...mustBe(own, UPDATE_PAUSED, "true or false", (value) => typeof value === "boolean"),
      ...(typeof partition === "string" && type !== "statefulset"
        ? intOrPercentProblems(`spec.${PARTITION}`, partition)
        : countProblems(own, PARTITION)),
    ];
  }
  return {
    fields: [PARTITION, UPDATE_PAUSED],
    recall: (_, live) =>
      type === "daemonset" ? {} : { [PARTITION]: 0, [UPDATE_PAUSED]: live[UPDATE_PAUSED] && false },
    values,
    frozen: values,
    problems,
    move: (subject) => ({ waits: standstill(subject) }),
  };
}
