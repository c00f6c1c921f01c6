/** The workload that a WorkloadSpread names: its kind, and its size. */

import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import type { WorkloadSpread } from "#api/workload-spread/schema";
import { LARGEST_INT32, scaled } from "#kube/int-or-percent";
import { isList, isObject } from "#kube/json";
import { entry, type KubeObject } from "#kube/objects";
import { DEPLOYMENTS, JOBS, REPLICA_SETS, type Resource, STATEFUL_SETS } from "#kube/resource";
import type { Context } from "#runtime/context";
import { listLive, readLive, type View } from "#runtime/view";
import { discoverKind, type Reference, throughScale } from "#workload/owners/controllers";
import { isOfKind } from "#workload/owners/custom-kinds";
import { whitelisted } from "./whitelist.ts";

export interface TargetKind {
  readonly resource: Resource<KubeObject>;
  /** Where its size is, which percentages refer to. */
  readonly sizePath: string;
  /** Its scale-in goes by deletion cost. */
  readonly costed?: true;
  /** A pod's subset follows from its ordinal, and no places are counted. */
  readonly byOrdinal?: true;
}

const sizePath = "spec.replicas";

export const TARGET_KINDS: readonly TargetKind[] = [
  { resource: DEPLOYMENTS, sizePath, costed: true },
  { resource: REPLICA_SETS, sizePath, costed: true },
  { resource: CLONESETS, sizePath, costed: true },
  { resource: JOBS, sizePath: "spec.parallelism" },
  { resource: STATEFUL_SETS, sizePath, byOrdinal: true },
  { resource: ADVANCED_STATEFUL_SETS, sizePath, byOrdinal: true },
];

/** Undefined for a custom kind. */
export function targetKindOf(reference: Reference): TargetKind | undefined {
  return TARGET_KINDS.find((kind) => isOfKind(reference, kind.resource));
}

/** As the server has it now. A custom kind is listed by name, since listing is all that the manager may be allowed. */
export function readWorkload(view: View, namespace: string | undefined, reference: Reference): KubeObject | undefined {
  const known = targetKindOf(reference);
  if (known) return readLive(view, known.resource, { namespace, name: reference.name });
  const found = discoverKind(view, reference);
  if (!found) return undefined;
  const query = { fieldSelector: `metadata.name=${reference.name?.replace(/[\\,=]/g, "\\$&")}` };
  return listLive(view, found.resource as Resource<KubeObject>, namespace, query)[0];
}

/** The target's size cannot be determined, and only the user can fix that. */
export class Unsized extends Error {}

function integerAt(workload: KubeObject, path: string): number {
  const value = path.split(".").reduce((parent: unknown, step): unknown => {
    if (isList(parent)) return /^\d+$/.test(step) ? parent[Number(step)] : undefined;
    return isObject(parent) ? entry(parent, step) : undefined;
  }, workload);
  if (typeof value === "number" && Number.isSafeInteger(value)) return Math.max(value, 0);
  throw new Unsized(`${workload.metadata.name} has no integer at ${path}`);
}

/** Always from the server: after a scale-up, pods arrive before a watch has the new size. */
function sizeOf(
  { metadata: { namespace }, spec: { targetRef, targetFilter } }: WorkloadSpread,
  context: Context,
): number {
  const listed = targetFilter?.replicasPathList?.length ? targetFilter.replicasPathList : undefined;
  const custom = listed || targetKindOf(targetRef) ? undefined : whitelisted(targetRef, context);
  if (typeof custom === "string") throw new Unsized(custom);
  const path = targetKindOf(targetRef)?.sizePath ?? custom?.replicaspath;
  const paths = listed ?? (path ? [path] : undefined);
  if (paths) {
    const workload = readWorkload(context.view, namespace, targetRef);
    return workload ? paths.reduce((sum, each) => sum + integerAt(workload, each), 0) : 0;
  }
  const scale = throughScale(context.view, namespace, targetRef);
  if (scale && scale.replicas === undefined)
    throw new Unsized(`${targetRef.kind} has neither a replicasPath nor a scale subresource`);
  return scale?.replicas ?? 0;
}

/** For each subset, the most pods that it takes. Undefined is no limit. */
export type Limits = readonly (number | undefined)[];

export function limitsOf(spread: WorkloadSpread, context: Context): Limits {
  const written = spread.spec.subsets.map(({ maxReplicas }) => maxReplicas);
  const size = written.some((limit) => typeof limit === "string") ? sizeOf(spread, context) : 0;
  return written.map((limit) =>
    limit === undefined ? undefined : Math.min(Math.max(scaled(limit, size, "up") ?? 0, 0), LARGEST_INT32),
  );
}
