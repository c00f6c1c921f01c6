import { CLONESETS } from "#api/cloneset/schema";
import type { Gates } from "#api/gates";
import { GATE_CONDITION, LABEL } from "#api/keys";
import { randomSuffix } from "#kube/hash";
import {
  type Address,
  type ClaimTemplate,
  isControlledBy,
  isLabelValue,
  isTerminating,
  type StringMap,
} from "#kube/objects";
import { CLAIMS, controllerReference, PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, type ActionType, act, type Create, create, remove } from "#runtime/actions";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { stateMetadata } from "#workload/lifecycle/hooks";
import { CREATE_POD, newPod } from "#workload/pod/new-pod";
import { isActive, type Pod } from "#workload/pod/pod";
import { withReadinessGates } from "#workload/pod/readiness-gates";
import { droppedClaims } from "#workload/revisions/claims";
import type { Revision } from "#workload/revisions/revisions";
import { claimSource } from "#workload/sources";
import { SELECTOR_MISMATCH } from "#workload/status/wait-reasons";
import { claimName, withClaimVolumes } from "#workload/templates/claim-templates";
import type { Claims } from "./claims.ts";
import { podNameFor, podWithId } from "./instances.ts";
import type { Snapshot } from "./snapshot.ts";

const DELETE_FINISHED_POD: ActionType = { what: "delete finished pod", failed: "FailedDelete" };
const WAITING_FOR_TERMINATION = waitReason(
  "WaitingForTermination",
  "wait for its grace period; if that has passed, check its node",
  { passing: true },
);

export function revisionLabels({ name, hash }: Revision, gates: Gates): StringMap {
  // Use the bare hash if the gate asks for it, or if the set's name and the hash do not fit in a label.
  return { [LABEL.revision]: gates.CloneSetShortHash || !isLabelValue(name) ? hash : name, [LABEL.templateHash]: hash };
}

function podLabels({ context }: Snapshot, revision: Revision, id: string): StringMap {
  const state = stateMetadata("PreparingNormal", context.now).labels;
  return {
    ...revision.template.metadata?.labels,
    ...revisionLabels(revision, context.gates),
    ...state,
    [LABEL.instanceId]: id,
  };
}

function claimTemplatesOf(
  { set, history, ownership, context }: Snapshot,
  revision: Revision,
  name: string,
): ClaimTemplate[] {
  const pods = (): Address[] => [
    { namespace: set.metadata.namespace, name },
    ...ownership.pods.map(({ metadata }) => metadata),
  ];
  const dropped = revision.hash === history.update.hash ? [] : droppedClaims(set, revision, context.view, pods);
  return [...(set.spec.volumeClaimTemplates ?? []), ...dropped];
}

/** Creates one instance: its missing claims first, and then its pod. */
function instance(snapshot: Snapshot, revision: Revision, id: string, notes: StringMap): Create[] {
  const { set, context } = snapshot;
  const { namespace } = set.metadata;
  const name = podNameFor(set, id);
  const { metadata, spec } = revision.template;
  const templates = claimTemplatesOf(snapshot, revision, name);
  const ownerReferences = [controllerReference(CLONESETS, set)];
  const claims = templates.flatMap((template) => {
    const address = { namespace, name: claimName(template, name) };
    const { annotations, finalizers } = template.metadata;
    const labels = { ...template.metadata.labels, ...set.spec.selector.matchLabels, [LABEL.instanceId]: id };
    const claim = { metadata: { ...address, labels, annotations, finalizers, ownerReferences }, spec: template.spec };
    return context.view.get(claimSource, address) ? [] : [create(CLAIMS, claim)];
  });
  const gated = withReadinessGates(spec, [GATE_CONDITION.inPlaceUpdate, GATE_CONDITION.podReady]);
  const { annotations } = stateMetadata("PreparingNormal", context.now);
  const own = { name, labels: podLabels(snapshot, revision, id), annotations: { ...annotations, ...notes } };
  return [...claims, newPod(CLONESETS, set, { metadata, spec: withClaimVolumes(gated, templates, name) }, own)];
}

/** An id for a new pod. `occupant` is the set's own earlier pod of that name, which has to go first. */
interface Slot {
  readonly id: string;
  readonly occupant?: Pod;
}

/** Ids in order of preference: those being retried, those whose claims can be reused, then fresh ones. */
function* slots({ set, policy, context }: Snapshot, claims: Claims): Generator<Slot, never> {
  const prefix = podNameFor(set, "");
  const retried = (context.failures ?? [])
    .filter(({ type }) => type === CREATE_POD)
    .map(({ subject }) => subject.slice(prefix.length));
  const reusable = policy.reuseClaims ? [...claims.keys()].sort() : [];
  const taken = new Set(set.spec.scaleStrategy?.podsToDelete?.map((name) => name.slice(prefix.length)));
  const blocked: Slot[] = [];
  for (const id of new Set([...retried, ...reusable])) {
    const occupant = podWithId(context.view, set, id);
    if (taken.has(id) || claims.get(id)?.some(isTerminating)) continue;
    taken.add(id);
    if (!occupant) yield { id };
    else if (policy.reuseClaims && claims.has(id) && !isActive(occupant) && isControlledBy(occupant, set))
      blocked.push({ id, occupant });
  }
  yield* blocked;
  for (;;) {
    const id = randomSuffix(context.random);
    const hasClaim = set.spec.volumeClaimTemplates?.some((template) =>
      context.view.get(claimSource, {
        namespace: set.metadata.namespace,
        name: claimName(template, podNameFor(set, id)),
      }),
    );
    if (taken.has(id) || claims.has(id) || hasClaim || podWithId(context.view, set, id)) continue;
    taken.add(id);
    yield { id };
  }
}

/** One new pod for each of the revisions. */
export function createPods(
  snapshot: Snapshot,
  claims: Claims,
  revisions: readonly Revision[],
  reason: string,
  annotations: StringMap,
): PlanPart {
  const { set } = snapshot;
  const free = slots(snapshot, claims);
  const result = { actions: [] as Action[], waits: [] as Wait[] };
  for (const revision of revisions) {
    const { id, occupant } = free.next().value;
    const subject = podNameFor(set, id);
    if (!matches(set.spec.selector, podLabels(snapshot, revision, id))) {
      // Each such pod would be released at once, and another made, without end.
      const message = `pods of revision ${revision.name} would not match spec.selector, so none is created`;
      return { waits: [{ reason: SELECTOR_MISMATCH, message, event: "Warning" }] };
    }
    if (!occupant) {
      result.actions.push(act(CREATE_POD, subject, reason, ...instance(snapshot, revision, id, annotations)));
    } else if (isTerminating(occupant)) {
      const message = `pod ${subject} is terminating; its replacement will take its name and claims`;
      result.waits.push({ reason: WAITING_FOR_TERMINATION, subject, message, event: "Normal" });
    } else {
      const why = "it has finished, and its replacement needs its name";
      result.actions.push(act(DELETE_FINISHED_POD, subject, why, remove(PODS, occupant)));
    }
  }
  return result;
}
