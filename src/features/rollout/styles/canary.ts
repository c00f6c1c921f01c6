/** The canary style: the Deployment is held as in the paused style with no new pod, and a copy of it runs the new ones. */
import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { allowanceOf, shareOf, toleranceOf } from "#api/rollout/hold";
import { CANARY_FINALIZER, CANARY_STAMP, MARKER, ROLLOUT_LABEL } from "#api/rollout/keys";
import { findCondition } from "#kube/conditions";
import { type Deployment, isTerminating, namePrefix } from "#kube/objects";
import { apiVersionOf, DEPLOYMENTS, ownerReference, REPLICA_SETS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, type ActionType, act, create, keepFinalizer, remove } from "#runtime/actions";
import { type PlanPart, waitReason } from "#runtime/plan";
import type { View } from "#runtime/view";
import { familyOf } from "#workload/native/deployment";
import { rolloutSource } from "#workload/sources";
import { ENDS_BY_ITSELF } from "#workload/status/wait-reasons";
import { copiesOf, podsOfCopies, stampOf } from "../kinds/canary-copy.ts";
import { replicasOf } from "../kinds/kind.ts";
import { annotationOf, controllerOfRelease, releasePatch } from "../markers.ts";
import { SPEC_PAUSED, STRATEGY_FIELDS, withValues } from "./fields.ts";
import { driving, markersOf, pausedStyle, resizing } from "./paused.ts";
import type { HoldPlan, HoldSnapshot, Style } from "./style.ts";

const CREATE_COPY: ActionType = {
  what: "create canary Deployment",
  done: "CanaryCreated",
  failed: "FailedCreateCanary",
};
const SCALE_COPY: ActionType = { what: "scale canary Deployment", failed: "FailedScaleCanary" };
const DELETE_COPY: ActionType = { what: "delete canary Deployment", failed: "FailedDeleteCanary" };
const COPY_RETIRING = waitReason("CanaryRetiring", ENDS_BY_ITSELF);
const PATCH_CONFLICT = waitReason("PatchContradictsSelector", "take that label out of patchPodTemplateMetadata");

/** Whether pods with these further labels would fall outside the Deployment's selector. */
export function contradictsSelector({ spec }: Deployment, labels: object | undefined): boolean {
  return !matches(spec.selector, { ...spec.template.metadata?.labels, ...labels });
}

function createCopy({ workload, hold }: HoldSnapshot<Deployment>, replicas: number): Action[] {
  const { name: release, uid } = controllerOfRelease(workload) ?? {};
  if (!release || !uid) return [];
  const { namespace, name: original } = workload.metadata;
  const { spec } = withValues(workload, STRATEGY_FIELDS, { ...hold.own, [SPEC_PAUSED]: undefined });
  const { labels, annotations } = hold.podMetadata ?? {};
  const stamp = { [CANARY_STAMP]: stampOf(hold) };
  const name = `${namePrefix(original, 247)}-${stampOf(hold).slice(0, 5)}`;
  const second = ownerReference(DEPLOYMENTS, workload);
  const owner = { apiVersion: apiVersionOf(BATCH_RELEASES), kind: BATCH_RELEASES.kind, name: release, uid };
  const metadata = {
    ...spec.template.metadata,
    labels: { ...spec.template.metadata?.labels, ...labels, ...stamp },
    annotations: { ...spec.template.metadata?.annotations, ...annotations },
  };
  const copy = {
    metadata: {
      namespace,
      name,
      labels: { [ROLLOUT_LABEL.canaryOf]: original },
      annotations: { ...stamp, [MARKER.controlInfo]: annotationOf(workload, MARKER.controlInfo) ?? "" },
      finalizers: [CANARY_FINALIZER],
      // With a second owner, a foreground deletion of the first does not take the pods from under their routes.
      ownerReferences: [{ ...owner, controller: true, blockOwnerDeletion: true }, second],
    },
    spec: {
      ...spec,
      replicas,
      // With the same selector it would adopt the original's ReplicaSets if they were orphaned, and empty them.
      selector: { ...spec.selector, matchLabels: { ...spec.selector.matchLabels, ...stamp } },
      template: { ...spec.template, metadata },
    },
  };
  const reason = `it starts with ${replicas} pods`;
  return [act(CREATE_COPY, name, reason, releasePatch(DEPLOYMENTS, workload), create(DEPLOYMENTS, copy))];
}

function scaleCopy(copy: Deployment, replicas: number): Action[] {
  const write = releasePatch(DEPLOYMENTS, copy, { spec: { replicas } });
  const reason = `from ${replicasOf(copy)} to ${replicas}`;
  return replicas === replicasOf(copy) ? [] : [act(SCALE_COPY, copy.metadata.name, reason, write)];
}

/** Its Rollout is emptying the copy before it hands the Deployment back, so the copy must not be filled again. */
function isAbandoned({ workload, hold, context: { view } }: HoldSnapshot<Deployment>): boolean {
  const rollout = hold.rollout ? view.get(rolloutSource, { ...workload.metadata, name: hold.rollout }) : undefined;
  return rollout !== undefined && (isTerminating(rollout) || rollout.status?.phase === "Disabling");
}

function moveCopy(subject: HoldSnapshot<Deployment>): PlanPart {
  const { workload, hold, observed, context } = subject;
  const { replicas, revision, podTemplateHash } = observed;
  const { current, spent } = copiesOf(context.view, workload.metadata, hold);
  const over = hold.ending || podTemplateHash === hold.stable || isAbandoned(subject);
  const share = over ? 0 : allowanceOf(hold, revision, replicas);
  if (current) {
    const kept = Math.min(replicasOf(current), toleranceOf(hold, revision, replicas), replicas);
    return { actions: scaleCopy(current, Math.max(share, kept)) };
  }
  if (share === 0) return {};
  if (spent.length > 0)
    return { waits: [{ reason: COPY_RETIRING, message: "an earlier canary Deployment has to go first" }] };
  const message = "a label of patchPodTemplateMetadata contradicts the Deployment's selector; take it out";
  return contradictsSelector(workload, hold.podMetadata?.labels)
    ? { waits: [{ reason: PATCH_CONFLICT, message, event: "Warning" }] }
    : { actions: createCopy(subject, share) };
}

/** Empties the copies before it deletes them, so that no pod of theirs is left when the next copy gets its own. */
export function retireCopies(view: View, copies: readonly Deployment[]): PlanPart | undefined {
  const retire = (copy: Deployment): Action[] => {
    const { name } = copy.metadata;
    // Kubernetes no longer scales the ReplicaSets of a Deployment that is being deleted, or is paused.
    const sets = familyOf(view, copy).all.filter(({ spec }) => spec.replicas > 0);
    if (replicasOf(copy) > 0 && !isTerminating(copy)) return scaleCopy(copy, 0);
    if (sets.length > 0)
      return sets.map((set) =>
        act(SCALE_COPY, name, "its pods go", releasePatch(REPLICA_SETS, set, { spec: { replicas: 0 } })),
      );
    if (podsOfCopies(view, [copy]).length > 0) return [];
    return isTerminating(copy)
      ? keepFinalizer(DEPLOYMENTS, copy, CANARY_FINALIZER, false)
      : [act(DELETE_COPY, name, "no request goes to it", remove(DEPLOYMENTS, copy))];
  };
  const [first] = copies;
  const waits = [{ reason: COPY_RETIRING, message: `canary Deployment ${first?.metadata.name} is being removed` }];
  return first && { actions: copies.flatMap(retire), waits };
}

/** In a restore the Deployment may adopt its copy's ReplicaSet. Routes lead to those pods until the Rollout has begun. */
function isSpared({ workload, hold, context: { view } }: HoldSnapshot<Deployment>, { subject: name }: Action): boolean {
  const set = familyOf(view, workload).all.find(({ metadata }) => metadata.name === name);
  if (!hold.routed || !hold.rollout || !set?.metadata.labels?.[CANARY_STAMP]) return false;
  const rollout = view.get(rolloutSource, { ...workload.metadata, name: hold.rollout });
  const reason = findCondition(rollout?.status?.conditions, "Progressing")?.reason ?? "Initializing";
  return rollout !== undefined && reason === "Initializing";
}

function move(subject: HoldSnapshot<Deployment>): HoldPlan {
  const { hold, observed } = subject;
  return driving(subject, () => {
    const { actions = [], waits } = moveCopy(subject);
    const own = hold.ending ? resizing(subject, observed.replicas) : resizing(subject, 0, 0);
    return { actions: [...own.filter((action) => !isSpared(subject, action)), ...actions], waits };
  });
}

export const canaryStyle: Style<Deployment> = {
  ...pausedStyle,
  markers: (hold) => markersOf(hold, "Canary"),
  podsFor: shareOf,
  move,
};
