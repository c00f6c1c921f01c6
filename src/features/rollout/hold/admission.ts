/** The rule that holds a change to a workload back. Only workloads that a Rollout names, or has rolled back, reach it. */
import { type Hold, holdOf, type Rejection } from "#api/rollout/hold";
import { RELEASE_FIELD_MANAGER, RETURN_TO, ROLLED_BACK, ROLLOUT_LABEL, UNDO_FIELD_MANAGER } from "#api/rollout/keys";
import { isRouted, progressOf, ROLLOUTS, type Rollout, wasRolledBack } from "#api/rollout/schema";
import { digest } from "#kube/hash";
import { isList, jsonEqual } from "#kube/json";
import { annotated, isTerminating, timestamp } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { policiesIn, type RequestKind, type ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Operation, Verdict, Webhook } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { placementDiffers } from "#workload/native/daemonset";
import { templateIdOf } from "#workload/native/deployment";
import { isArriving } from "#workload/revisions/allowance";
import { hashOf } from "#workload/revisions/revisions";
import { rolloutSource } from "#workload/sources";
import type { PastRevision, ReleaseTarget, WorkloadKind } from "../kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "../kinds/kinds.ts";
import { annotationOf, hasTrueMarkers, isInRelease, withMarkersOf } from "../markers.ts";
import { rolloutOf } from "../sources.ts";
import { valueAt, valuesOf } from "../styles/fields.ts";
import { brokenOriginals } from "../styles/inflation.ts";
import { isSurgeOnly, NO_SURGE } from "../styles/on-delete.ts";
import { UPDATE_PAUSED } from "../styles/partition.ts";
import { addsPods, askedBy, styleOf, styleUnder } from "../styles/styles.ts";
import { typed } from "../targets.ts";
import { asOwnerMeans } from "./intent.ts";
import { creditUndo, entriesOf, type ManagedFieldsEntry, park, unpark, withManagedFields } from "./managed-fields.ts";
import { adoptedHold, withHold } from "./record.ts";
import { dropsMarker, leftoversAfter, markerStays, styleAfter } from "./rejection.ts";

/** A write by someone else. */
interface Edit {
  readonly kind: WorkloadKind;
  readonly rollout: Rollout;
  readonly stored: ReleaseTarget;
  readonly asked: ReleaseTarget;
  /** The workload as it would be stored if there were no release. */
  readonly meant: ReleaseTarget;
  readonly templateChanged: boolean;
  /** The write comes from `trimtab rollout undo`. `returnTo` is set if it asked to go back with no steps. */
  readonly undone: boolean;
  readonly returnTo?: string;
  readonly context: Context;
}

export function withParkedHold(kind: WorkloadKind, workload: ReleaseTarget, hold: Hold): ReleaseTarget {
  const { entries, owners } = park(entriesOf(workload), styleOf(kind, hold).fields);
  return withManagedFields(withHold(kind, workload, { ...hold, owners }), entries);
}

/** The owners before a write of ours. Kubernetes 1.17 shows them only on the new object, with ours among them. */
function entriesBefore(written: ReleaseTarget, stored: ReleaseTarget): readonly ManagedFieldsEntry[] {
  const ours: readonly unknown[] = [RELEASE_FIELD_MANAGER, UNDO_FIELD_MANAGER];
  const entries = entriesOf(stored);
  return entries.length > 0 ? entries : entriesOf(written).filter(({ manager }) => !ours.includes(manager));
}

/** Our own writes leave field ownership alone, except that a hold parks the owners and later restores them. */
function ownWrite(kind: WorkloadKind, asked: ReleaseTarget, stored: ReleaseTarget): ReleaseTarget {
  const hold = holdOf(asked);
  const isSet = (path: string): boolean => hold !== undefined || valueAt(asked.spec, path) !== undefined;
  const unparked = withManagedFields(asked, unpark(entriesBefore(asked, stored), holdOf(stored)?.owners ?? [], isSet));
  if (!hold) return unparked;
  const { entries, owners } = park(entriesOf(unparked), styleOf(kind, hold).fields);
  return withManagedFields(
    jsonEqual(owners, hold.owners) ? asked : withHold(kind, asked, { ...hold, owners }),
    entries,
  );
}

function storedHoldOf(kind: WorkloadKind, stored: ReleaseTarget, rollout: Rollout, context: Context): Hold | undefined {
  if (!isInRelease(stored)) return undefined;
  const progress = rollout.status?.phase === "Progressing" ? progressOf(rollout.status) : undefined;
  const recorded = holdOf(stored)?.stable ?? progress?.stableRevision;
  const stable = recorded ?? kind.observe(stored, context).stableRevision;
  return adoptedHold(kind, stored, { rollout: rollout.metadata.name, stable }, context);
}

function hasNewId({ stored, meant }: Edit): boolean {
  const id = annotationOf(meant, ROLLOUT_LABEL.rolloutId);
  return !!id && id !== annotationOf(stored, ROLLOUT_LABEL.rolloutId);
}

/** Whether the edit starts a release and, if it changes the template without one, why. */
function trigger(edit: Edit): boolean | string {
  const { kind, rollout, stored, meant, templateChanged, returnTo, context } = edit;
  const id = annotationOf(meant, ROLLOUT_LABEL.rolloutId);
  const renamed = hasNewId(edit);
  if (!templateChanged && !renamed) return false;
  // Read live: a hold made for a Rollout that has just gone would never be lifted.
  const live = readLive(context.view, ROLLOUTS, rollout.metadata);
  if (!live || isTerminating(live) || live.spec.disabled) return false;
  // A rollout-id whose release was rolled back does not approve any template.
  const rejected = wasRolledBack(live) && id === progressOf(live.status)?.triggerID;
  if (id && !renamed && !rejected && !returnTo)
    return `the template changed but the annotation ${ROLLOUT_LABEL.rolloutId} did not, so it rolls out with no steps`;
  const exemption = kind.exemption?.(meant, stored);
  if (exemption === "OnDelete")
    return "spec.updateStrategy.type is OnDelete, so no release starts: a deleted pod comes back new";
  return exemption === undefined;
}

function idFor({ metadata }: ReleaseTarget): string {
  return digest([metadata.uid, metadata.resourceVersion]);
}

/**
 * The stable revision stays the first one. But a release that routes or adds pods sends requests back to it, which would
 * undo an approved version that has most of the pods. That one then takes its place, unless this edit is the rollback.
 */
function stableAfter(edit: Edit, earlier: Hold): string | undefined {
  const { kind, stored, context } = edit;
  const first = earlier.former ?? earlier.stable;
  if (earlier.ending !== "forward" || !(earlier.routed || addsPods(earlier))) return first;
  const countOf = (...fields: string[]): number =>
    Number(fields.map((field) => valueAt(stored.status, field)).find(Boolean) ?? 0);
  const updated = countOf("updatedReplicas", "updatedNumberScheduled");
  if (updated === 0 || 2 * updated < countOf("replicas", "desiredNumberScheduled") || hasTemplateOf(edit, first))
    return first;
  const isStored = ({ template }: PastRevision): boolean =>
    isSameTemplate(kind, stored, { ...stored, spec: { ...stored.spec, template } }, context);
  return kind.history(stored, context.view).findLast(isStored)?.label ?? first;
}

/** The hold for a new template, with an allowance of 0 pods. */
function freshHold(edit: Edit, earlier: Hold | undefined): Hold {
  const { kind, rollout, stored, meant, templateChanged, undone, returnTo, context } = edit;
  const leftovers = earlier && leftoversAfter(earlier, rollout);
  const style =
    (earlier?.rejected ? undefined : earlier?.style) ??
    styleAfter(leftovers, styleUnder(askedBy(rollout), kind, meant, context.gates));
  const routed = isRouted(rollout) || undefined;
  const stable = earlier ? stableAfter(edit, earlier) : kind.stableOf(meant, stored, context.view);
  const back = returnTo && {
    stable: returnTo,
    former: stable === returnTo ? undefined : stable,
    ...(routed ? { returning: true } : { ending: "back" as const }),
  };
  const own = valuesOf(meant, styleOf(kind, { style }).fields);
  const hold: Hold = {
    id: idFor(stored),
    style,
    rollout: rollout.metadata.name,
    since: earlier && isArriving(stored) ? earlier.since : timestamp(context.now),
    stable,
    routed,
    unchanged: (!templateChanged && !earlier?.rejected) || undefined,
    undone: undone || undefined,
    unpaused: own[UPDATE_PAUSED] === true || undefined,
    own,
    held: earlier?.held ?? own,
    spent: earlier?.spent,
    leftovers,
    ...back,
  };
  return styleOf(kind, hold).arrive?.(hold, meant, context) ?? hold;
}

const THIRD_TEMPLATE =
  "spec.template: a blue-green release is under way, so this template is held; roll that release back first";

/** Undefined if the revision is gone. */
function hasTemplateOf({ kind, meant, context }: Edit, revision = ""): boolean | undefined {
  const { template } = kind.history(meant, context.view).find(({ label }) => hashOf(label) === hashOf(revision)) ?? {};
  return template && isSameTemplate(kind, meant, { ...meant, spec: { ...meant.spec, template } }, context);
}

function isReleasing(edit: Edit, { revision }: Hold): boolean {
  return templateIdOf(edit.meant.spec.template) === revision || hasTemplateOf(edit, revision) === true;
}

/** Blue-green has room for two versions. A third waits, and the release stays as it is until one of the two is back. */
function keepsRelease(edit: Edit, { style, revision, ending, rejected, stable }: Hold): boolean {
  return (
    style === "blue-green" && revision !== undefined && !ending && !rejected && hasTemplateOf(edit, stable) === false
  );
}

function restarts(edit: Edit, earlier: Hold): boolean {
  const retried = earlier.rejected !== undefined && hasNewId(edit);
  return (edit.templateChanged && !keepsRelease(edit, earlier)) || !!edit.returnTo || retried;
}

function warningsOf({ kind, stored, meant, context }: Edit, hold: Hold, earlier: Hold | undefined): string[] {
  const { held } = hold;
  // After a rollback, the new release's style may hold more fields.
  const isHeld = (field: string): boolean => earlier !== undefined && styleOf(kind, earlier).fields.includes(field);
  const deferred = Object.keys(hold.own)
    .filter(
      (field) =>
        isHeld(field) && !jsonEqual(hold.own[field], earlier?.own[field]) && !jsonEqual(hold.own[field], held[field]),
    )
    .map((field) => `spec.${field}: a Rollout holds this field, so your value is written when the release ends`);
  const fallback = !earlier && hold.style === "paused" && !hold.routed && context.gates.MinReadySecondsStrategy;
  const moved = hold.style === "on-delete" && placementDiffers(stored.spec.template.spec, meant.spec.template.spec);
  return [
    ...deferred,
    ...(hold.style === "on-delete" && !earlier && isSurgeOnly(meant) ? [`spec.updateStrategy: ${NO_SURGE}`] : []),
    ...(fallback
      ? ["spec.strategy.type: MinReadySeconds needs RollingUpdate, so this release pauses the Deployment instead"]
      : []),
    ...(moved
      ? [
          "spec.template: no step can hold back a change of a DaemonSet's nodes: a node that is added or dropped gets or loses its pod at once",
        ]
      : []),
  ];
}

/** An `original-*` annotation that was broken by hand stays so, and degrades the release, until it is put right. */
function withBrokenOriginals(
  held: ReleaseTarget,
  { asked, stored, templateChanged }: Edit,
  earlier: Hold | undefined,
): ReleaseTarget {
  if (earlier?.style !== "min-ready" || (templateChanged && holdOf(stored))) return held;
  const shown =
    !templateChanged && isInRelease(asked) && jsonEqual(holdOf(asked)?.id, holdOf(stored)?.id) ? asked : stored;
  return annotated(held, Object.fromEntries(brokenOriginals(shown).map((key) => [key, annotationOf(shown, key)])));
}

function refusalOf(kind: WorkloadKind, hold: Hold, earlier: Hold | undefined): Verdict["refusal"] {
  const problems = jsonEqual(hold.own, earlier?.own) ? [] : styleOf(kind, hold).problems(hold.own);
  const message = problems.map(describeProblem).join("; ");
  return problems.length > 0 ? { code: 422, reason: "Invalid", message } : undefined;
}

/** A rolled-back workload that no Rollout manages. The hold's controller hands it back once the record says so. */
function reviewUnmanaged(edit: Omit<Edit, "rollout">, earlier: Hold, rejected: Rejection): Verdict {
  const { kind, stored, asked, meant, templateChanged } = edit;
  const lifted = rejected.lifted ?? (dropsMarker(asked) ? "annotation" : templateChanged ? "template" : undefined);
  const hold = { ...earlier, own: valuesOf(meant, styleOf(kind, earlier).fields), rejected: { ...rejected, lifted } };
  const refusal = refusalOf(kind, hold, earlier);
  if (refusal) return { refusal };
  const held = withParkedHold(kind, { ...withMarkersOf(meant, stored), status: stored.status }, hold);
  return { object: { ...held, status: asked.status } };
}

function reviewEdit(edit: Edit, earlier: Hold | undefined): Verdict {
  const { kind, stored, asked, meant, templateChanged } = edit;
  // When reinvoked for the same write we see our own result, from which the `returnTo` request is already removed.
  const borne = holdOf(asked);
  if (edit.undone && borne?.id === idFor(stored) && (borne.ending || borne.returning)) return {};
  const starts = earlier ? restarts(edit, earlier) : trigger(edit);
  if (typeof starts === "string") return { object: meant, warnings: [starts] };
  const going = earlier && { ...earlier, own: valuesOf(meant, styleOf(kind, earlier).fields) };
  const hold = starts ? freshHold(edit, earlier) : going;
  if (!hold) return { object: meant };
  const refusal = refusalOf(kind, hold, earlier);
  if (refusal) return { refusal };
  // `kubectl replace` sends no status, and some held values depend on it, so use the stored one.
  const whole = { ...withMarkersOf(meant, earlier?.style === hold.style ? stored : undefined), status: stored.status };
  const held = withBrokenOriginals(withParkedHold(kind, whole, hold), edit, earlier);
  const third = !starts && templateChanged && !isReleasing(edit, hold) ? [THIRD_TEMPLATE] : [];
  const kept = hold.rejected && dropsMarker(asked) ? [markerStays(edit.rollout)] : [];
  const warnings = [...warningsOf(edit, holdOf(held) ?? hold, earlier), ...third, ...kept];
  return { object: { ...held, status: asked.status }, warnings };
}

export function isSameTemplate(
  kind: WorkloadKind,
  asked: ReleaseTarget,
  stored: ReleaseTarget,
  context: Context,
): boolean {
  return (
    kind.sameTemplate?.(asked, stored, context) ??
    templateIdOf(asked.spec.template) === templateIdOf(stored.spec.template)
  );
}

export function kindIn({ resource: { resource: plural, group } }: AdmissionRequest): WorkloadKind | undefined {
  return WORKLOAD_KINDS.find(({ resource }) => resource.plural === plural && resource.group === group);
}

function review(request: AdmissionRequest, context: Context): Verdict {
  const kind = kindIn(request);
  const [written, stored] = [request.object as ReleaseTarget, request.oldObject as ReleaseTarget];
  const manager = request.options?.fieldManager;
  // A malformed object is for the server's own validation to refuse.
  if (!kind || !isList(written.spec?.template?.spec?.containers)) return {};
  if (manager === RELEASE_FIELD_MANAGER) return { object: ownWrite(kind, written, stored) };
  const rollout = rolloutOf(kind.resource, stored.metadata, context.view);
  const { rejected } = holdOf(stored) ?? {};
  if ((!rollout && !rejected) || isTerminating(stored)) return {};
  const undone = manager === UNDO_FIELD_MANAGER;
  // `kubectl replace` sends no UID, and a workload's ReplicaSets and revisions are found by it.
  const known = { ...written, metadata: { ...written.metadata, uid: written.metadata.uid ?? stored.metadata.uid } };
  const asked = undone
    ? withManagedFields(known, creditUndo(entriesOf(written), entriesBefore(written, stored)))
    : known;
  const same = isSameTemplate(kind, asked, stored, context);
  const earlier = rollout ? storedHoldOf(kind, stored, rollout, context) : holdOf(stored);
  // A standalone BatchRelease controls this workload, so leave it alone.
  if (!earlier && hasTrueMarkers(stored) && same) return {};
  const plain = annotated(asOwnerMeans(kind, { asked, stored, manager }, earlier ?? holdOf(stored)), {
    [RETURN_TO]: undefined,
  });
  const returnTo = undone ? annotationOf(asked, RETURN_TO) : undefined;
  const meant = earlier || (rollout && !isTerminating(rollout)) ? typed(plain, kind) : plain;
  const edit = { kind, stored, asked, meant, templateChanged: !same, undone, returnTo, context };
  if (earlier && rejected && (!rollout || isTerminating(rollout) || rollout.spec.disabled))
    return reviewUnmanaged(edit, earlier, rejected);
  return rollout ? reviewEdit({ ...edit, rollout }, earlier) : {};
}

/** A rule for one operation on the workloads that Rollouts name. */
export function namedWorkloadRule(operation: Operation, rule: ScopedRule["review"]): ScopedRule {
  const requestOf = ({ resource }: WorkloadKind): RequestKind => ({ resource, operation });
  return {
    requests: WORKLOAD_KINDS.map(requestOf),
    policies: policiesIn(rolloutSource, ({ metadata: { namespace = "" }, spec }) => {
      const kind = kindFor(spec?.workloadRef);
      return kind ? [{ requests: [requestOf(kind)], namespaces: [namespace], names: [spec.workloadRef.name] }] : [];
    }),
    review: rule,
  };
}

export const workloadHoldRule = namedWorkloadRule("UPDATE", review);

/** A rollback outlasts its Rollout, and with it the scope. A label selects these workloads, so no watch is needed. */
export const rolledBackWebhook: Webhook = {
  phase: "mutating",
  name: "mrolledback.kb.io",
  path: "/mutate-rolled-back",
  rules: WORKLOAD_KINDS.map(({ resource }) => ({
    apiGroups: [resource.group],
    apiVersions: [resource.version],
    resources: [resource.plural],
    operations: ["UPDATE"],
  })),
  objectSelector: { matchExpressions: [{ key: ROLLED_BACK, operator: "Exists" }] },
  reinvoked: true,
  // While a Rollout manages the workload, the scoped webhook does the work, and does it only once.
  review(request, context) {
    const [kind, stored] = [kindIn(request), request.oldObject];
    const named = kind && stored && rolloutOf(kind.resource, stored.metadata, context.view);
    const live = named && readLive(context.view, ROLLOUTS, named.metadata);
    return live && !isTerminating(live) ? {} : review(request, context);
  },
};
