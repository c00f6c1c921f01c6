/** Takes a held workload's pods towards its allowance, whatever its Rollout is doing. There is one for each kind. */

import type { BatchRelease } from "#api/rollout/batch-release";
import { type Hold, holdOf, toleranceOf } from "#api/rollout/hold";
import { HOLD } from "#api/rollout/keys";
import type { Rollout, WorkloadRef } from "#api/rollout/schema";
import { jsonEqual } from "#kube/json";
import { annotated, type Deployment, isTerminating, type KubeObject, keyOf } from "#kube/objects";
import { REPLICA_SETS } from "#kube/resource";
import type { Action } from "#runtime/actions";
import { type Controller, forObject, on, ownerKeys, type Trigger } from "#runtime/feature";
import { earliest, type Plan, type PlanContext } from "#runtime/plan";
import { itself, type View } from "#runtime/view";
import { familyOf, hashLabel, replicaSetSource } from "#workload/native/deployment";
import { liveChildren } from "#workload/owners/adoption";
import { nodeTrigger } from "#workload/placement/node-pods";
import { podSource } from "#workload/pod/pod";
import { awaitRestore, holdInForce, isRestored, RESTORE_TIME, RESTORING } from "#workload/revisions/allowance";
import { hashOf, storedRevisions } from "#workload/revisions/revisions";
import { revisionSource, rolloutSource } from "#workload/sources";
import { byOriginal, copySource, originalsBehind } from "../kinds/canary-copy.ts";
import type { ReleaseTarget, WorkloadKind } from "../kinds/kind.ts";
import { kindFor } from "../kinds/kinds.ts";
import { changeWorkload, workloadAction } from "../markers.ts";
import { releaseSource, rolloutOf } from "../sources.ts";
import { valueAt, valuesOf } from "../styles/fields.ts";
import { guardSource } from "../styles/paused.ts";
import type { HoldException, HoldPlan, HoldSnapshot } from "../styles/style.ts";
import { styleOf } from "../styles/styles.ts";
import { earlyCount } from "./found-pods.ts";
import { HELD_SOURCES } from "./guards.ts";
import { afterLifting, lift } from "./lifting.ts";
import { withHold } from "./record.ts";
import { startReverting, staysHeld } from "./rejection.ts";

const MOVE_HOLD = workloadAction("move the hold of");

export function hasStable({
  kind,
  workload,
  hold,
  context: { view },
}: Pick<HoldSnapshot, "kind" | "workload" | "hold"> & { readonly context: { readonly view: View } }): boolean {
  const labels =
    kind.type === "deployment"
      ? familyOf(view, workload as Deployment).all.map(hashLabel)
      : storedRevisions(view, workload).map(({ metadata }) => metadata.name);
  return labels.some((label) => hashOf(label ?? "") === hashOf(hold.stable ?? "-"));
}

/** Finds more new pods than the step allows, which can happen to any kind, and reports it as an exception. */
function excessOf(subject: HoldSnapshot): HoldException | undefined {
  const { hold, observed } = subject;
  const { pods, updated, revision, replicas, podTemplateHash } = observed;
  const tolerated = toleranceOf(hold, revision, replicas);
  // Pods beyond the size are on their way out, as just after a scale-in.
  if (updated.length - Math.max(pods.length - replicas, 0) <= tolerated || podTemplateHash === hold.stable)
    return undefined;
  const facts = `${updated.length} pods are new, and the step allows ${tolerated}`;
  // A rollback reports its own progress.
  if (hold.rejected && hasStable(subject)) return undefined;
  return hasStable(subject)
    ? { reason: "ExcessPods", message: `${facts}; the others go back as the budget allows` }
    : { reason: "StableRevisionLost", message: `${facts}; the stable revision is gone, so none can go back` };
}

/** A Deployment that was created again adopts its ReplicaSets one by one. Some of them would look like too few pods. */
function awaitAdoptions({ kind, workload, context: { view, now } }: HoldSnapshot): HoldPlan | undefined {
  if (kind.type !== "deployment" || !isRestored(workload)) return undefined;
  const known = new Set(familyOf(view, workload as Deployment).all.map(({ metadata }) => metadata.uid));
  const unknown = liveChildren(view, REPLICA_SETS, workload).find(
    (set) => !known.has(set.metadata.uid) && !isTerminating(set),
  );
  if (!unknown) return undefined;
  const message = `ReplicaSet ${unknown.metadata.name} has not yet been seen as its own`;
  return { waits: [{ reason: RESTORING, message }], wakeAt: now + RESTORE_TIME };
}

/** What the style would do now. The Rollout reports its waits and exceptions. */
export function planMovement(subject: HoldSnapshot): HoldPlan {
  const { kind, workload, hold, context } = subject;
  const style = styleOf(kind, hold);
  const degradation = style.degradation?.(workload);
  if (degradation) return { waits: [degradation] };
  const restoring = awaitRestore(workload, context);
  const next: HoldPlan = restoring ? { ...restoring, actions: style.whileRestoring?.(subject) } : style.move(subject);
  const movement = next.actions?.length ? (awaitAdoptions(subject) ?? next) : next;
  return { ...movement, exception: movement.exception ?? excessOf(subject) };
}

function planHold(kind: WorkloadKind, workload: ReleaseTarget, context: PlanContext): Plan {
  const lifted = afterLifting(kind, workload, context.view);
  if (lifted) return lifted;
  const recorded = holdOf(workload);
  const hold: Hold | undefined = recorded?.rollout ? holdInForce(workload, context.view) : recorded;
  if (!hold || isTerminating(workload)) return { owner: undefined };
  const style = styleOf(kind, hold);
  // With no Rollout there is no admission, so whoever resumes the Deployment by hand has the last word.
  const resumed = !hold.rollout && hold.held.paused === true && !(workload as Deployment).spec.paused;
  if (resumed || style.degradation?.(workload)) return { owner: undefined };
  const observed = kind.observe(workload, context);
  const subject = { kind, workload, hold, observed, context };
  const orphaned = hold.rejected && !rolloutOf(kind.resource, workload.metadata, context.view);
  if (orphaned && hold.rejected?.lifted) return lift(subject);
  if (orphaned && hold.rejected?.draining) return { actions: startReverting(subject) };
  const movement = planMovement(subject);
  const wanted = withHold(kind, workload, { ...hold, ...movement.hold, ...earlyCount(subject) });
  // Ignore fields that we leave unset: the server may default them, and we would remove the default for ever.
  const differs = Object.entries(valuesOf(wanted, style.fields)).some(
    ([field, value]) => value !== undefined && value !== valueAt(workload.spec, field),
  );
  const held = differs || !jsonEqual(wanted.metadata, workload.metadata) ? wanted : workload;
  const change = (to: ReleaseTarget): Action[] =>
    changeWorkload(kind.resource, workload, to, MOVE_HOLD, "its pods have moved");
  const changes = change(held);
  const actions = changes.length > 0 ? changes : movement.actions;
  return {
    // Write the counts last, because any write to the workload makes the version guards of other actions fail.
    actions: actions?.length ? actions : change(annotated(held, movement.annotations ?? {})),
    waits: [...(movement.waits ?? []), ...(orphaned ? [staysHeld(subject)] : [])],
    wakeAt: earliest([observed.wakeAt, movement.wakeAt]),
  };
}

function otherTriggers(kind: WorkloadKind): Trigger[] {
  const onDemand = { onDemand: true };
  const viaOwner = (child: KubeObject | undefined, view: View): string[] => {
    const namespace = child?.metadata.namespace;
    const isHeld = ({ name }: { readonly name: string }): boolean =>
      view.peek(kind.source, { namespace, name })?.metadata.labels?.[HOLD] !== undefined;
    if (child?.metadata.ownerReferences?.some(isHeld)) return ownerKeys(kind.resource, child);
    return child && kind.type === "deployment" ? originalsBehind(child, view) : [];
  };
  const named = (namespace: string | undefined, ref: WorkloadRef | undefined): string[] =>
    ref && kindFor(ref) === kind ? [keyOf({ namespace, name: ref.name })] : [];
  const releasing = ({ metadata, spec }: Rollout | BatchRelease): string[] =>
    named(metadata.namespace, spec?.workloadRef);
  const comesOrGoes = { matters: (): boolean => false };
  const own = [on(rolloutSource, releasing, comesOrGoes), on(releaseSource, releasing, comesOrGoes)];
  if (kind.resource.group !== "apps" || kind.type === "cloneset")
    return kind.type === "statefulset" ? [...own, on(podSource, viaOwner, onDemand)] : own;
  const held = HELD_SOURCES[kind.type];
  const allHeld = (_: KubeObject, view: View): string[] => view.all(held).flatMap(itself);
  // With no Rollout, nothing else would start the watch on a rolled-back workload.
  own.push(on(held, itself, comesOrGoes));
  const nodes = kind.type === "daemonset" ? [{ ...nodeTrigger(kind.source), keys: allHeld }] : [];
  if (kind.type !== "deployment")
    return [...own, ...nodes, on(podSource, viaOwner, onDemand), on(revisionSource, viaOwner, onDemand)];
  const viaReplicaSet = ({ metadata: { namespace, ownerReferences = [] } }: KubeObject, view: View): string[] =>
    ownerReferences.flatMap(({ kind: owner, name }) =>
      owner === REPLICA_SETS.kind ? viaOwner(view.peek(replicaSetSource, { namespace, name }), view) : [],
    );
  return [
    ...own,
    on(copySource, byOriginal, onDemand),
    on(replicaSetSource, viaOwner, onDemand),
    on(podSource, viaReplicaSet, onDemand),
    on(guardSource, allHeld, { ...onDemand, matters: (old, next) => isTerminating(old) !== isTerminating(next) }),
  ];
}

export function holdController(kind: WorkloadKind): Controller {
  const native = kind.resource.group === "apps";
  const prefix = native || kind.type === "cloneset" ? "" : "advanced-";
  return {
    name: kind.type === "deployment" ? "advanced-deployment-controller" : `${prefix}${kind.type}-hold-controller`,
    inDryRun: native ? undefined : "always",
    for: on(kind.source, (workload) => (workload.metadata.labels?.[HOLD] ? itself(workload) : []), { onDemand: true }),
    triggers: otherTriggers(kind),
    plan: forObject(kind.source, (workload, context) => planHold(kind, workload, context)),
  };
}
