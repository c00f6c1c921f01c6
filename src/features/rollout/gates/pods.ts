/** Tells the new pods from the stable ones, and keeps what only an earlier look at a pod can say. */

import { GATE_CONDITION } from "#api/keys";
import type { PodRecord } from "#api/rollout-gates/run";
import { findCondition, isTrue } from "#kube/conditions";
import { compact } from "#kube/json";
import { byName, entry, timestamp } from "#kube/objects";
import type { Context } from "#runtime/context";
import { envWait, runsSpecImage } from "#workload/in-place/completion";
import { containersOf, laterChanges, readState, type UpdateState } from "#workload/in-place/state";
import { isInGrace } from "#workload/in-place/update";
import { stateOf } from "#workload/lifecycle/hooks";
import {
  containerStatus,
  containerStatuses,
  isReady,
  type Pod,
  type PodContainerStatus,
  readySince,
} from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { nodeSource } from "#workload/sources";
import { readinessChange, revisionOf } from "../kinds/kind.ts";
import { podsBehind } from "../machine/routing.ts";
import type { Attempt } from "./attempt.ts";

/** It bounds the size of a run. The pods that are left out are well, so nothing is lost until one is not. */
const MOST_RECORDS = 1000;

const CANNOT_START = new Set([
  ...["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"],
  ...["RegistryUnavailable", "SignatureValidationFailed", "CreateContainerConfigError", "CreateContainerError"],
]);

export interface TrackedPod {
  readonly pod: Pod;
  readonly record: PodRecord;
  /** What happens to it says something about its version, and not only about its node. */
  readonly telling: boolean;
}

export interface TrackedPods {
  readonly fresh: readonly TrackedPod[];
  readonly stable: readonly TrackedPod[];
  /** The workload wants no pods. */
  readonly idle?: boolean;
}

/** A native sidecar counts before it has restarted, or its restart for an update would be taken for a crash. */
export function allContainers(pod: Pod): PodContainerStatus[] {
  const inits = pod.status.troubledInits?.filter(({ name }) => !containerStatus(pod, name)) ?? [];
  return [...inits, ...containerStatuses(pod)];
}

function awaitsItsTurn({ spec }: Pod, { name, atBarrier }: PodContainerStatus): boolean {
  return atBarrier === true && spec.containers.some((each) => each.name === name && each.launchPriority !== undefined);
}

export function stuckContainer(pod: Pod): PodContainerStatus | undefined {
  return allContainers(pod).find((each) => CANNOT_START.has(each.waiting ?? "") && !awaitsItsTurn(pod, each));
}

/** Not if only our launch barrier or readiness gates keep it unready, as while no manager runs or a hook is pending. */
function isDown(pod: Pod): boolean {
  const { conditions, containerStatuses } = pod.status;
  const unready = containerStatuses.filter(({ ready }) => !ready);
  if (unready.length > 0 && unready.every((each) => awaitsItsTurn(pod, each))) return false;
  const ours: readonly string[] = Object.values(GATE_CONDITION);
  const own = ["ContainersReady", ...pod.spec.readinessGates.filter((type) => !ours.includes(type))];
  return !isReady(pod) && !own.every((type) => isTrue(conditions, type));
}

/** The update by which the pod got its present revision, unless it was created with it. */
function updateOf(pod: Pod): UpdateState | undefined {
  const state = readState(pod);
  if (state === "unreadable") return { revision: "", updateTimestamp: timestamp(readinessChange(pod)) };
  return state;
}

/** From when the pod's containers are started on its present revision. */
export function revisionTime(pod: Pod): number {
  const update = updateOf(pod);
  const time = update?.containerBatchesRecord?.at(-1)?.timestamp ?? update?.updateTimestamp;
  return Date.parse(time ?? "") || Date.parse(pod.metadata.creationTimestamp);
}

/** The pod is labelled with its revision, but this container is still that of the one before. */
export function isBehind(pod: Pod, name: string): boolean {
  const update = updateOf(pod);
  if (!update) return false;
  const last = entry(update.lastContainerStatuses ?? undefined, name);
  if (isInGrace(pod) || containersOf(laterChanges(update)).includes(name)) return true;
  return last ? !runsSpecImage(pod, name, last) : update.updateEnvFromMetadata === true && envWait(pod) !== undefined;
}

export function restartCounts(pod: Pod): PodRecord["restarts"] {
  return compact(
    Object.fromEntries(allContainers(pod).map(({ name, restartCount }) => [name, restartCount || undefined])),
  ) as PodRecord["restarts"];
}

/** In place, the container that ran when the update came has one more restart that is not the new version's. */
function baselineOf(pod: Pod, known: PodRecord | undefined): PodRecord["restarts"] {
  const update = updateOf(pod);
  if (!update) return known?.restarts;
  const counts = allContainers(pod).map(({ name, restartCount, imageID }): [string, number] => {
    const last = entry(update.lastContainerStatuses ?? undefined, name);
    if (isBehind(pod, name)) return [name, restartCount + 1];
    if (known) return [name, entry(known.restarts, name) ?? 0];
    return [name, restartCount + (last && imageID && imageID !== last.imageID ? 0 : 1)];
  });
  return compact(Object.fromEntries(counts.filter(([, restarts]) => restarts > 0)));
}

/** Nodes are read only for a pod that is in some trouble. */
function isTelling(pod: Pod, { view }: Context): boolean {
  const { nodeName } = pod.spec;
  if (!nodeName || findCondition(pod.status.conditions, "DisruptionTarget")?.status === "True") return false;
  const well = isReady(pod) && allContainers(pod).every(({ restartCount }) => restartCount === 0);
  return well || view.get(nodeSource, { name: nodeName })?.readySince !== undefined;
}

/** Since when a pod that is down has been so. No pass may have seen it recover, or wait for its barrier, meanwhile. */
export function downSince(pod: Pod, known: string | undefined, now: number): string {
  const before = Date.parse(known ?? "");
  if (!(readinessChange(pod) <= before + 1000)) return timestamp(Math.max(now + 999, readinessChange(pod)));
  const ordered = pod.spec.containers.some(({ launchPriority }) => launchPriority !== undefined);
  return timestamp(Math.max(before, (ordered && Date.parse(pod.status.lastStart ?? "")) || 0));
}

function trackFresh(pod: Pod, known: PodRecord | undefined, context: Context): TrackedPod {
  const [telling, now] = [isTelling(pod, context), timestamp(context.now + 999)];
  const ready = isReady(pod) && !containerStatuses(pod).some(({ name }) => isBehind(pod, name));
  // A pod with no readiness gate may be Ready throughout its update.
  const since = known && updateOf(pod) ? now : timestamp(Math.max(readySince(pod) ?? 0, revisionTime(pod)) + 1000);
  const record = {
    uid: pod.metadata.uid,
    new: true,
    restarts: telling || !pod.spec.nodeName ? baselineOf(pod, known) : restartCounts(pod),
    readyTime: known?.readyTime ?? (ready ? since : undefined),
    downTime: telling && isDown(pod) ? downSince(pod, known?.downTime, context.now) : undefined,
    stuckTime: telling && stuckContainer(pod) ? (known?.stuckTime ?? now) : undefined,
  };
  return { pod, telling, record };
}

export function isBeingUpdated(pod: Pod): boolean {
  return ["PreparingUpdate", "Updating"].includes(stateOf(pod) ?? "") || isInGrace(pod);
}

/** With no `records`, the run is new, and the restarts that the stable pods have are not of this release. */
export function trackPods(attempt: Attempt, records: readonly PodRecord[] | undefined, context: Context): TrackedPods {
  const { rollout, progress, kind, workload, hold } = attempt;
  const observed = kind.observe(workload, context);
  const pods = podsBehind({ rollout, hold, observed, context });
  const known = new Map(records?.map((record) => [record.uid, record]));
  const recordOf = ({ metadata }: Pod, fresh: boolean): PodRecord | undefined => {
    const record = known.get(metadata.uid);
    return (record?.new ?? false) === fresh ? record : undefined;
  };
  const having = (label = ""): Pod[] =>
    pods.filter((pod) => label !== "" && revisionOf(pod) === hashOf(label)).sort(byName);
  return {
    idle: observed.replicas === 0,
    fresh: having(progress.podTemplateHash).map((pod) => trackFresh(pod, recordOf(pod, true), context)),
    stable: having(hold.stable).map((pod) => {
      const { uid } = pod.metadata;
      const record = recordOf(pod, false) ?? {
        uid,
        restarts: records && !known.has(uid) ? undefined : restartCounts(pod),
      };
      return { pod, record, telling: isTelling(pod, context) && !isBeingUpdated(pod) };
    }),
  };
}

export function recordsOf({ fresh, stable }: TrackedPods): PodRecord[] {
  const urgency = ({ pod, record }: TrackedPod): number => (record.downTime ? 0 : restartCounts(pod) ? 1 : 2);
  const most = (some: readonly TrackedPod[]): PodRecord[] =>
    (some.length > MOST_RECORDS ? some.toSorted((a, b) => urgency(a) - urgency(b)) : some)
      .slice(0, MOST_RECORDS)
      .map(({ record }) => record);
  return [...most(fresh), ...most(stable.filter(({ record }) => record.restarts))];
}
