/** Creates, adopts and deletes the subsets' workloads. */

import { LABEL } from "../../api/keys.ts";
import { ordinalIn } from "../../api/statefulset/ordinals.ts";
import { UNITED_DEPLOYMENTS } from "../../api/united-deployment/kind.ts";
import type { Subset } from "../../api/united-deployment/schema.ts";
import { digest } from "../../kube/hash.ts";
import { controllerOf, controllerReference, isControlledBy, isTerminating } from "../../kube/meta.ts";
import { PODS, pathOf, type Resource } from "../../kube/resource.ts";
import { type Action, create, remove, type Wait } from "../../runtime/plan.ts";
import { readLive, type View } from "../../runtime/view.ts";
import { adopting, mayAdopt } from "../../workload/owners/adoption.ts";
import { isReady } from "../../workload/pod/availability.ts";
import { BadPatch } from "../../workload/templates/strategic-merge.ts";
import { ownedWorkloads, type SubsetState, subsetNameOf } from "./members.ts";
import { render, type SubsetOrder } from "./render.ts";
import { FAILED, rewrite } from "./rewrite.ts";
import { partitionFor, type Snapshot, type SubsetShare } from "./snapshot.ts";
import { NATIVE_STATEFUL_SET, SUBSET_KINDS, type SubsetKind, type SubsetWorkload } from "./workload-kinds.ts";

/** A StatefulSet's name and a hash must fit in a label value together. */
const LONGEST_PREFIX = 47;

const PROVISIONED = { done: "SuccessfulUpdateSubset", failed: FAILED };

export interface Steps {
  readonly actions: readonly Action[];
  readonly waits: readonly Wait[];
}

type ActionOrWait = Action | Wait;

export function isProvisioning({ what }: Pick<Action, "what">): boolean {
  return SUBSET_KINDS.some(({ title }) => what === `create ${title}` || what === `delete ${title}`);
}

/** The same on every try, so that a creation that is sent twice makes one workload. Other nodes mean other claims. */
function nameFor({ united: { metadata } }: Snapshot, subset: Subset, attempt: number): string {
  const suffix = digest([metadata.uid, subset.name, subset.nodeSelectorTerm, subset.tolerations, attempt]).slice(0, 5);
  return `${metadata.name}-${subset.name}-`.slice(0, LONGEST_PREFIX) + suffix;
}

function creation(view: View, snapshot: Snapshot, order: SubsetOrder): ActionOrWait {
  const { united, subsetKind } = snapshot;
  const { namespace } = united.metadata;
  const { subset, replicas } = order;
  const resource = subsetKind.source.resource as Resource<SubsetWorkload>;
  for (let attempt = 0; ; attempt++) {
    const name = nameFor(snapshot, subset, attempt);
    // The watch shows only workloads with the subset label.
    const taken = readLive(view, resource, { namespace, name });
    const isOurs =
      taken && subsetNameOf(taken) === subset.name && (isControlledBy(taken, united) || !controllerOf(taken));
    // A StatefulSet's claims are named after it, so under another name its pods would start with empty volumes.
    if (isOurs && isTerminating(taken) && subsetKind.mutable)
      return {
        reason: "WorkloadTerminating",
        subject: name,
        message: `${subsetKind.title} ${name} is being deleted, and will be created again once it has gone`,
        event: "Normal",
      };
    if (isOurs && !isTerminating(taken) && controllerOf(taken))
      return {
        reason: "WorkloadUnseen",
        subject: name,
        message: `waiting for the watch to show ${subsetKind.title} ${name}`,
      };
    if (taken) continue;
    const { metadata, spec } = render(united, snapshot, order);
    const identity = { namespace, name, generateName: name.slice(0, -5) };
    const ownerReferences = [controllerReference(UNITED_DEPLOYMENTS, united)];
    return {
      what: `create ${subsetKind.title}`,
      subject: name,
      reason: `subset ${subset.name} has no workload, and its share is ${replicas}`,
      writes: [create(resource, { metadata: { ...identity, ...metadata, ownerReferences }, spec })],
      events: PROVISIONED,
    };
  }
}

function adoption({ united, subsetKind }: Snapshot, workload: SubsetWorkload): Action {
  return {
    what: `adopt ${subsetKind.title}`,
    subject: workload.metadata.name,
    reason: `it matches the selector, and subset ${subsetNameOf(workload)} has no workload`,
    writes: [adopting(UNITED_DEPLOYMENTS, united, subsetKind.source.resource, workload)],
    events: { failed: FAILED },
  };
}

function stepFor(
  view: View,
  snapshot: Snapshot,
  { member, replicas, maxUnavailable }: SubsetShare,
): ActionOrWait | undefined {
  const { united, revision } = snapshot;
  const { subset, workload } = member;
  const order = { subset, revision, replicas, partition: partitionFor(united, member, replicas), maxUnavailable };
  try {
    if (workload && controllerOf(workload)) return rewrite(snapshot, workload, order);
    // Deleting it with its workloads orphaned looks the same as losing them.
    if (!mayAdopt(view, UNITED_DEPLOYMENTS, united))
      return { reason: "Deleted", message: "the UnitedDeployment is being deleted" };
    return workload ? adoption(snapshot, workload) : creation(view, snapshot, order);
  } catch (error) {
    if (!(error instanceof BadPatch)) throw error;
    const message = `cannot apply the patch of subset ${subset.name}: ${error.message}`;
    return { reason: FAILED, subject: subset.name, message, event: "Warning", passive: true };
  }
}

function deletion({ title, source }: SubsetKind, workload: SubsetWorkload, reason: string, failed = FAILED): Action {
  // It may have been orphaned or relabelled since.
  const writes = [{ ...remove(source.resource, workload), guard: "version" as const }];
  return {
    what: `delete ${title}`,
    subject: workload.metadata.name,
    reason,
    writes,
    events: { ...PROVISIONED, failed },
  };
}

function obsolete(view: View, { united, subsetKind, members }: Snapshot): Action[] {
  const wanted = new Set(members.map(({ subset }): string | undefined => subset.name));
  return SUBSET_KINDS.flatMap((each) =>
    ownedWorkloads(view, united, each).flatMap((workload) => {
      if (each !== subsetKind) return [deletion(each, workload, `the template is now for a ${subsetKind.title}`)];
      const name = subsetNameOf(workload);
      return wanted.has(name) ? [] : [deletion(each, workload, `subset ${name} was removed`)];
    }),
  );
}

/** A native StatefulSet waits for an unready pod before it updates any, so a broken revision would block its own fix. */
function unblock({ workload, pods }: SubsetState): Action[] {
  const { updateRevision, observedGeneration } = workload?.status ?? {};
  if (!workload || !updateRevision || observedGeneration !== workload.metadata.generation) return [];
  const { ordinals, updateStrategy } = workload.spec;
  if (updateStrategy?.type === "OnDelete") return [];
  const first = (ordinals?.start ?? 0) + Number(updateStrategy?.rollingUpdate?.partition ?? 0);
  return pods
    .filter((pod) => !isReady(pod) && pod.metadata.labels?.[LABEL.revision] !== updateRevision)
    .filter(({ metadata }) => (ordinalIn(workload.metadata.name, metadata.name) ?? -1) >= first)
    .map((pod) => ({
      what: "delete pod",
      subject: pod.metadata.name,
      reason: `it is unready on an old revision, which holds up the update of StatefulSet ${workload.metadata.name}`,
      writes: [{ ...remove(PODS, pod), guard: "version" }],
      events: { failed: FAILED },
    }));
}

export function provision(view: View, snapshot: Snapshot, shares: readonly SubsetShare[]): Steps {
  const { united, subsetKind, members } = snapshot;
  // Fetched together, for `creation` to read one by one.
  view.ask(
    members
      .filter(({ workload }) => !workload)
      .map(({ subset }) => ({ namespace: united.metadata.namespace, name: nameFor(snapshot, subset, 0) }))
      .map((address) => ({ method: "GET", path: pathOf(subsetKind.source.resource, address) })),
  );
  const own = shares.map((share) => stepFor(view, snapshot, share));
  const duplicates = members.flatMap(({ subset, workload, duplicates: extra }) =>
    extra.map((each) => {
      const reason = `subset ${subset.name} has the older ${workload?.metadata.name}`;
      return deletion(subsetKind, each, reason, "FailedDeleteDuplicatedSubsets");
    }),
  );
  // If the server refuses the workloads that are to take the pods over, the old ones must go on serving.
  const first = own.find((step) => step !== undefined);
  const leaving = obsolete(view, snapshot).map((action): ActionOrWait => {
    if (!first) return action;
    const message = `will ${action.what} ${action.subject} once the other workloads are written: ${action.reason}`;
    return { reason: "ReplacementPending", subject: first.subject, message };
  });
  const stuck = subsetKind === NATIVE_STATEFUL_SET ? members.filter((_, at) => !own[at]).flatMap(unblock) : [];
  const steps = [...own.filter((step) => step !== undefined), ...duplicates, ...leaving, ...stuck];
  return { actions: steps.filter((step) => "writes" in step), waits: steps.filter((step) => "message" in step) };
}
