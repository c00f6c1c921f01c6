/** The style of our own kinds. Their controllers obey the allowance; the partition mirrors it, as a fallback. */
import { type Hold, shareOf, type Values } from "#api/rollout/hold";
import { type IntOrPercent, intOrPercentProblems, partitionOf } from "#kube/int-or-percent";
import type { Problem } from "#kube/problem";
import { earliest, type Wait } from "#runtime/plan";
import { isReady, type Pod } from "#workload/pod/pod";
import { describePod } from "#workload/status/overview";
import { ON_DELETE, PAUSED } from "#workload/status/wait-reasons";
import { kubectlHint } from "../hints.ts";
import { type ReleaseTarget, readinessChange, replicasOf, type WorkloadKind } from "../kinds/kind.ts";
import { countProblems, HOLD_ALL, mustBe, PARTITION, sizeIn, UPDATE_TYPE, valueAt } from "./fields.ts";
import { MOST_TURNS } from "./pod-deletion.ts";
import type { HoldPlan, HoldSnapshot, Style } from "./style.ts";

export const UPDATE_PAUSED = "updateStrategy.rollingUpdate.paused";
/** How long an unready pod that shows no fault is taken to be starting. */
const STARTING = 60_000;

/** A percentage, where one is exact, keeps the step's share when a CloneSet is scaled. */
function cloneSetPartition(size: IntOrPercent, replicas: number): IntOrPercent {
  const staying = replicas - shareOf(size, replicas);
  const share = Math.max(Math.floor((100 * staying) / replicas), Math.min(staying, 1));
  return typeof size === "string" && partitionOf(`${share}%`, replicas) === staying && replicas > 0
    ? `${share}%`
    : staying;
}

function reflection(type: WorkloadKind["type"], { size }: Hold, workload: ReleaseTarget): IntOrPercent {
  if (type === "cloneset") return size === undefined ? "100%" : cloneSetPartition(size, replicasOf(workload));
  const nodes = valueAt(workload.status, "desiredNumberScheduled");
  const replicas = typeof nodes === "number" ? nodes : replicasOf(workload);
  return size === undefined ? HOLD_ALL : replicas - shareOf(size, replicas);
}

function standstill({ kind, workload, hold }: HoldSnapshot): Wait[] {
  const edit = kubectlHint("edit", kind, workload);
  if (valueAt(workload.spec, UPDATE_TYPE) === "OnDelete")
    return [{ reason: ON_DELETE, message: `its update type is OnDelete; delete old pods, or change it with ${edit}` }];
  return hold.held[UPDATE_PAUSED] === true
    ? [{ reason: PAUSED, message: `its update is paused; unpause it with ${edit}` }]
    : [];
}

/**
 * An ordered set neither grows nor shrinks past a pod that is down, so an old pod that fails has its turn first. The
 * record names it, because once it is deleted nothing else tells its ordinal from those that are to be made stable.
 */
function unblock({ workload, hold, observed, context: { now } }: HoldSnapshot): HoldPlan {
  if (valueAt(workload.spec, "podManagementPolicy") === "Parallel" || hold.rejected) return {};
  const { pods, updated } = observed;
  const nameOf = ({ metadata }: Pod): string => metadata.name;
  const failsAt = (pod: Pod): number =>
    describePod(pod, 0, now).health === "bad" ? now : readinessChange(pod) + STARTING;
  const through = new Set([...updated, ...pods.filter(isReady)].map(nameOf));
  const down = pods.filter((pod) => !through.has(nameOf(pod)));
  const named = new Set([...(hold.moving ?? []), ...down.filter((pod) => failsAt(pod) <= now).map(nameOf)]);
  const moving = [...named].filter((name) => !through.has(name)).slice(0, MOST_TURNS);
  return {
    hold: { moving: moving.length > 0 ? moving : undefined },
    wakeAt: earliest(down.map(failsAt).filter((time) => time > now)),
  };
}

export function partitionStyle(type: WorkloadKind["type"]): Style {
  function values(hold: Hold, workload: ReleaseTarget): Values {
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
    move: (subject) => ({ ...(type === "statefulset" && unblock(subject)), waits: standstill(subject) }),
  };
}
