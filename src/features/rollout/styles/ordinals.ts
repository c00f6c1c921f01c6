/**
 * A native StatefulSet's partition holds every pod, so that a scale-up or a deletion makes a stable one. It is lowered
 * only for the pods whose turn it is.
 */
import { allowanceOf, allowsAll, type Hold, isRevertingPods, type Values } from "#api/rollout/hold";
import { scaled } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import type { StatefulSet } from "#kube/objects";
import { STATEFUL_SETS } from "#kube/resource";
import { type Action, type ActionType, act, patch } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { isReady, type Pod } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { revisionOf } from "../kinds/kind.ts";
import { countProblems, HISTORY_LIMIT, HOLD_ALL, keptHistory, PARTITION, typeProblems, UPDATE_TYPE } from "./fields.ts";
import { deletePods, MOST_TURNS, returnable, stableRevisionOf, takeBack, withinBudget } from "./pod-deletion.ts";
import type { HoldPlan, HoldSnapshot, Style } from "./style.ts";

const PIN_STABLE_REVISION: ActionType = { what: "pin the stable revision of" };
/** An older API server refuses any update that changes a StatefulSet's `revisionHistoryLimit`. */
const MUTABLE_HISTORY_LIMIT_SINCE = 33;

function keepsHistory({ server }: Context): true | undefined {
  return server.minor >= MUTABLE_HISTORY_LIMIT_SINCE || undefined;
}

/** A partition counts from the first ordinal. */
function indexOf({ spec }: StatefulSet, podName: string): number {
  return Number(podName.slice(podName.lastIndexOf("-") + 1)) - (spec.ordinals?.start ?? 0);
}

function values(hold: Hold, set: StatefulSet): Values {
  const { own, moving = [] } = hold;
  const indexes = moving.map((name) => indexOf(set, name)).filter((index) => index >= 0);
  const partition = indexes.length > 0 ? Math.min(...indexes) : Math.max(HOLD_ALL, set.spec.replicas ?? 1);
  return { ...own, ...(hold.keepsHistory && keptHistory(own)), [UPDATE_TYPE]: "RollingUpdate", [PARTITION]: partition };
}

/** An ordered set creates no pod above one that is down, so the lowest such pod has its turn before any other. */
function blockerOf({
  workload,
  hold,
  observed: { replicas, pods, updated },
}: HoldSnapshot<StatefulSet>): string | undefined {
  if (workload.spec.podManagementPolicy === "Parallel") return undefined;
  const nameOf = ({ metadata }: Pod): string => metadata.name;
  const present = new Set(pods.map(nameOf));
  const down = [
    ...pods.filter((pod) => !isReady(pod)).map(nameOf),
    ...(hold.moving ?? []).filter((name) => !present.has(name)),
  ];
  const [lowest] = down
    .filter((name) => indexOf(workload, name) < replicas)
    .sort((a, b) => indexOf(workload, a) - indexOf(workload, b));
  return updated.some((pod) => nameOf(pod) === lowest) ? undefined : lowest;
}

/** The names of the highest pods that are not new yet, as many as the step still needs. */
function due(subject: HoldSnapshot<StatefulSet>): string[] {
  const { workload, hold, observed } = subject;
  const { replicas, revision, updated } = observed;
  const names = new Set(updated.map(({ metadata }) => metadata.name));
  // Kubernetes may know of a new pod that our watch has yet to bring.
  const known = Math.max(updated.length, workload.status?.updatedReplicas ?? 0);
  const allowance = allowanceOf(hold, revision, replicas);
  const wanted = Math.min(allowsAll(hold, revision) ? replicas : allowance - known, MOST_TURNS);
  const blocker = wanted > 0 ? blockerOf(subject) : undefined;
  if (blocker) return [blocker];
  const found: string[] = [];
  for (let index = replicas - 1; index >= 0 && found.length < wanted; index--) {
    const name = `${workload.metadata.name}-${index + (workload.spec.ordinals?.start ?? 0)}`;
    if (!names.has(name)) found.push(name);
  }
  return found;
}

/** Resets `currentRevision` to the stable one, from which Kubernetes creates held pods. It can move during an outage. */
function repin(subject: HoldSnapshot<StatefulSet>): Action[] {
  const { workload, hold, observed } = subject;
  const complete = observed.updated.length >= observed.replicas && !hold.rejected;
  const stable = !complete && hold.rollout ? stableRevisionOf(subject) : undefined;
  if (!stable || workload.status?.currentRevision === stable.name) return [];
  const write = patch(STATEFUL_SETS, workload, { status: { currentRevision: stable.name } }, { subresource: "status" });
  return [act(PIN_STABLE_REVISION, workload.metadata.name, "its release goes on", write)];
}

function move(subject: HoldSnapshot<StatefulSet>): HoldPlan {
  const { workload, hold, observed } = subject;
  const { replicas, pods, available, settled } = observed;
  const wanted = pods.filter(({ metadata }) => indexOf(workload, metadata.name) < replicas);
  const serving = new Set(wanted.filter((pod) => available.has(pod)).map(({ metadata }) => metadata.name));
  const budget = Math.max(
    scaled(workload.spec.updateStrategy?.rollingUpdate?.maxUnavailable, replicas, "down") ?? 1,
    1,
  );
  const spare = budget - (replicas - serving.size);
  const next = withinBudget(due(subject), (name) => serving.has(name), spare);
  const moving = next.length > 0 && (settled || jsonEqual(next, hold.moving)) ? next : undefined;
  const record = { moving, keepsHistory: keepsHistory(subject.context) };
  if (!settled) return { hold: record };
  // Whether the update is stuck: Kubernetes replaces no pod, not even a broken one, until every pod is ready.
  const isStranded = (pod: Pod): boolean =>
    !isReady(pod) &&
    revisionOf(pod) !== hashOf(observed.revision) &&
    (next.includes(pod.metadata.name) || (hold.stable !== undefined && revisionOf(pod) !== hashOf(hold.stable)));
  const pinning = repin(subject);
  const stranded = new Set(pods.filter(isStranded));
  // A scale-in goes first, unless a refused pod that is down keeps an ordered set from it.
  const returning = returnable(subject)
    .filter((pod) => !stranded.has(pod) && (wanted.length === pods.length || (isRevertingPods(hold) && !isReady(pod))))
    // In the order of an update, so that one which cannot start again is the next to get a fix.
    .sort((a, b) =>
      hold.rejected || hold.leftovers ? indexOf(workload, b.metadata.name) - indexOf(workload, a.metadata.name) : 0,
    );
  return {
    hold: record,
    actions:
      pinning.length > 0
        ? pinning
        : [
            ...deletePods(subject, [...stranded], "it is down, and due for another revision"),
            ...takeBack(subject, returning, spare),
          ],
  };
}

export const ordinalsStyle: Style<StatefulSet> = {
  fields: [UPDATE_TYPE, PARTITION, HISTORY_LIMIT],
  recall: (_, live) => ({ ...live, [PARTITION]: 0 }),
  values,
  arrive: (hold, _, context) => ({ ...hold, keepsHistory: keepsHistory(context) }),
  frozen: ({ own }) => ({ ...own, [UPDATE_TYPE]: "RollingUpdate", [PARTITION]: HOLD_ALL }),
  problems: (own) => [...typeProblems(own, UPDATE_TYPE, "OnDelete"), ...countProblems(own, PARTITION, HISTORY_LIMIT)],
  whileRestoring: repin,
  move,
};
