/** Finding a workload, and the Rollout through which it is steered. */
import { holdOf } from "#api/rollout/hold";
import { ROLLOUT_LABEL } from "#api/rollout/keys";
import { ROLLOUTS, type Rollout } from "#api/rollout/schema";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { type Objection, orphanedRelease, type Release } from "#features/rollout/commands";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import type { Access } from "#kube/client/change";
import { hasCode } from "#kube/errors";
import { controllerOf, isTerminating, type KubeObject } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { type Reference, referenceKey, referenceTo } from "#workload/owners/controllers";
import { releaseKindOf, resourceOf, type VerbKind } from "./kinds.ts";

export interface Target {
  readonly type: VerbKind;
  readonly name: string;
}

export function titleOf({ type, name }: Target): string {
  return `${type.title} ${name}`;
}

/** As a command line names it, with the group where two kinds share the name. */
export function wordFor({ type, name }: Target): string {
  const { kind, group } = resourceOf(type);
  return `${kind.toLowerCase()}${/^(StatefulSet|DaemonSet)$/.test(kind) ? `.${group}` : ""}/${name}`;
}

export function hint(
  { namespace }: Pick<KubeObject["metadata"], "namespace">,
  verb: string,
  target: Target,
  flags = "",
): string {
  return `\`trimtab ${verb} ${wordFor(target)} -n ${namespace}${flags}\``;
}

export async function readWorkload({ client, namespace }: Access, target: Target): Promise<KubeObject> {
  const [resource, { name }] = [resourceOf(target.type), target];
  const workload = await client.get(resource, { namespace, name });
  if (!workload) throw new Error(`${resource.kind} "${name}" not found in namespace "${namespace}"`);
  return workload;
}

/** For a verb that changes the spec, which the workload's UnitedDeployment would put back. */
export function whyNotChange(target: Target, workload: KubeObject): Objection | undefined {
  const owner = controllerOf(workload);
  if (owner?.kind !== UNITED_DEPLOYMENTS.kind) return undefined;
  return {
    message: `${titleOf(target)} is a subset of UnitedDeployment ${owner.name}, which decides its spec; name uniteddeployment/${owner.name}`,
  };
}

export async function readToChange(access: Access, target: Target): Promise<KubeObject> {
  const workload = await readWorkload(access, target);
  const objection = whyNotChange(target, workload);
  if (objection) throw new Error(objection.message);
  return workload;
}

/** A kind that the cluster does not serve has no objects. */
export function listServed<T>(
  { client, namespace }: Access,
  resource: Resource<T>,
  labelSelector?: string,
): Promise<T[]> {
  return client.list(resource, { namespace, labelSelector }).catch((error: unknown) => {
    if (hasCode(error, 404)) return [];
    throw error;
  });
}

export function refersTo(reference: Reference | undefined, { type, name }: Target): boolean {
  return referenceKey("", reference ?? {}) === referenceKey("", referenceTo(resourceOf(type), { name }));
}

/** Of the namespace's Rollouts, the one that manages the workload, or that still holds it although it is disabled or gone. */
export function releaseAmong(rollouts: readonly Rollout[], target: Target, object: KubeObject): Release | undefined {
  const [kind, workload] = [releaseKindOf(target.type), object as ReleaseTarget];
  if (!kind) return undefined;
  const holder = holdOf(workload)?.rollout;
  const naming = rollouts.filter(({ spec }) => refersTo(spec?.workloadRef, target));
  const rollout =
    naming.find((each) => !each.spec.disabled && !isTerminating(each)) ??
    naming.find(({ metadata }) => metadata.name === holder);
  if (rollout) return { rollout, kind, workload };
  return holder === undefined ? undefined : orphanedRelease(kind, workload, holder);
}

export async function releaseOf(access: Access, target: Target, workload: KubeObject): Promise<Release | undefined> {
  if (!releaseKindOf(target.type)) return undefined;
  const rollouts = await listServed(access, ROLLOUTS).catch((error: unknown) => {
    // A Rollout labels its workload, so nobody needs the right to list Rollouts for a workload that has none.
    if (hasCode(error, 403) && !workload.metadata.labels?.[ROLLOUT_LABEL.workloadType]) return [];
    throw error;
  });
  return releaseAmong(rollouts, target, workload);
}

/** The workload's Rollout, if one acts on it. */
export async function managingRelease(
  access: Access,
  target: Target,
  object: KubeObject,
): Promise<Release | undefined> {
  const release = await releaseOf(access, target, object);
  return release?.rollout.spec.disabled ? undefined : release;
}
