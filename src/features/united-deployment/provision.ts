/** Creates, adopts and deletes the subsets' workloads. */

import { LABEL } from "#api/keys";
import { ordinalIn } from "#api/statefulset/ordinals";
import { type Subset, UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { digest } from "#kube/hash";
import { controllerOf, isControlledBy, isTerminating } from "#kube/objects";
import { controllerReference, PODS, type Resource } from "#kube/resource";
import { type Action, type ActionType, act, actOn, create, removeUnchanged } from "#runtime/actions";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { askFor, readLive, type View } from "#runtime/view";
import { adopting, mayAdopt } from "#workload/owners/adoption";
import { isReady } from "#workload/pod/pod";
import { ENDS_BY_ITSELF, SYMPTOM } from "#workload/status/wait-reasons";
import { BadPatch } from "#workload/templates/strategic-merge";
import type { Snapshot, SubsetShare, SubsetState } from "./members.ts";
import { ownedWorkloads, partitionFor, subsetNameOf } from "./members.ts";
import { render, type SubsetOrder } from "./render.ts";
import { FAILED, rewrite } from "./rewrite.ts";
import { NATIVE_STATEFUL_SET, SUBSET_KINDS, type SubsetKind, type SubsetWorkload } from "./workload-kinds.ts";

const DELETE_STUCK_POD: ActionType = { what: "delete pod", failed: FAILED };
const WORKLOAD_TERMINATING = waitReason("WorkloadTerminating", ENDS_BY_ITSELF);
const WORKLOAD_UNSEEN = waitReason("WorkloadUnseen", ENDS_BY_ITSELF);
const DELETED = waitReason("Deleted", ENDS_BY_ITSELF);
const REPLACEMENT_PENDING = waitReason("ReplacementPending", "see why the other workloads cannot be written", SYMPTOM);

/** A StatefulSet's name and a hash must fit in a label value together. */
const LONGEST_PREFIX = 47;
/** In one pass. Each costs a read, which a quota that refuses them all would otherwise repeat for every subset. */
const MOST_CREATIONS = 16;

const DONE = "SuccessfulUpdateSubset";
const CREATE_WORKLOAD: ActionType = { what: "create", done: DONE, failed: FAILED };
const DELETE_WORKLOAD: ActionType = { what: "delete", done: DONE, failed: FAILED };
const DELETE_DUPLICATE: ActionType = { what: "delete", done: DONE, failed: "FailedDeleteDuplicatedSubsets" };
const ADOPT_WORKLOAD: ActionType = { what: "adopt", failed: FAILED };
const BAD_PATCH = waitReason(FAILED, "correct the subset's patch");

type ActionOrWait = Action | Wait;

export function isProvisioning(action: ActionType): boolean {
  return [CREATE_WORKLOAD, DELETE_WORKLOAD, DELETE_DUPLICATE].includes(action);
}

/** The workload's name. It is the same on every try, so a repeated creation makes one workload. It depends on the nodes. */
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
        reason: WORKLOAD_TERMINATING,
        subject: name,
        message: `${subsetKind.title} ${name} is being deleted, and will be created again once it has gone`,
        event: "Normal",
      };
    if (isOurs && !isTerminating(taken) && controllerOf(taken))
      return {
        reason: WORKLOAD_UNSEEN,
        subject: name,
        message: `waiting for the watch to show ${subsetKind.title} ${name}`,
      };
    if (taken) continue;
    const { metadata, spec } = render(united, snapshot, order);
    const identity = { namespace, name, generateName: name.slice(0, -5) };
    const ownerReferences = [controllerReference(UNITED_DEPLOYMENTS, united)];
    const write = create(resource, { metadata: { ...identity, ...metadata, ownerReferences }, spec });
    return actOn(
      CREATE_WORKLOAD,
      `subset ${subset.name} has no workload, and its share is ${replicas}`,
      write,
      subsetKind.title,
    );
  }
}

function adoption({ united, subsetKind }: Snapshot, workload: SubsetWorkload): Action {
  const reason = `it matches the selector, and subset ${subsetNameOf(workload)} has no workload`;
  return actOn(
    ADOPT_WORKLOAD,
    reason,
    adopting(UNITED_DEPLOYMENTS, united, subsetKind.source.resource, workload),
    subsetKind.title,
  );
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
    // When the UnitedDeployment is deleted with its workloads orphaned, they look missing too. Create none then.
    if (!mayAdopt(view, UNITED_DEPLOYMENTS, united))
      return { reason: DELETED, message: "the UnitedDeployment is being deleted" };
    return workload ? adoption(snapshot, workload) : creation(view, snapshot, order);
  } catch (error) {
    if (!(error instanceof BadPatch)) throw error;
    const message = `cannot apply the patch of subset ${subset.name}: ${error.message}`;
    return { reason: BAD_PATCH, subject: subset.name, message, event: "Warning", passive: true };
  }
}

function deletion(
  { title, source }: SubsetKind,
  workload: SubsetWorkload,
  reason: string,
  type = DELETE_WORKLOAD,
): Action {
  // It may have been orphaned or relabelled since.
  return actOn(type, reason, removeUnchanged(source.resource, workload), title);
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
    .map((pod) =>
      act(
        DELETE_STUCK_POD,
        pod.metadata.name,
        `it is unready on an old revision, which holds up the update of StatefulSet ${workload.metadata.name}`,
        removeUnchanged(PODS, pod),
      ),
    );
}

export function provision(view: View, snapshot: Snapshot, shares: readonly SubsetShare[]): PlanPart {
  const { united, subsetKind, members } = snapshot;
  // Fetched together, for `creation` to read one by one.
  const lacking = members.filter(({ workload }) => !workload).slice(0, MOST_CREATIONS);
  const { namespace } = united.metadata;
  askFor(
    view,
    subsetKind.source.resource,
    lacking.map(({ subset }) => ({ namespace, name: nameFor(snapshot, subset, 0) })),
  );
  const own = shares.map((share) =>
    share.member.workload || lacking.includes(share.member) ? stepFor(view, snapshot, share) : undefined,
  );
  const duplicates = members.flatMap(({ subset, workload, duplicates: extra }) =>
    extra.map((each) => {
      const reason = `subset ${subset.name} has the older ${workload?.metadata.name}`;
      return deletion(subsetKind, each, reason, DELETE_DUPLICATE);
    }),
  );
  // If the server refuses the workloads that are to take the pods over, the old ones must go on serving.
  const first = own.find((step) => step !== undefined);
  const leaving = obsolete(view, snapshot).map((action): ActionOrWait => {
    if (!first) return action;
    const message = `will ${action.what} ${action.subject} once the other workloads are written: ${action.reason}`;
    return { reason: REPLACEMENT_PENDING, subject: first.subject, message };
  });
  const stuck = subsetKind === NATIVE_STATEFUL_SET ? members.filter((_, at) => !own[at]).flatMap(unblock) : [];
  const steps = [...own.filter((step) => step !== undefined), ...duplicates, ...leaving, ...stuck];
  return { actions: steps.filter((step) => "writes" in step), waits: steps.filter((step) => "message" in step) };
}
