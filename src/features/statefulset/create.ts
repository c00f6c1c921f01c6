import { GATE_CONDITION, LABEL } from "#api/keys";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { isLabelValue, type StringMap } from "#kube/objects";
import { CLAIMS } from "#kube/resource";
import { matches } from "#kube/selector";
import { type Action, act, type Create, create } from "#runtime/actions";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { bearsAll, stateMetadata, stateOf } from "#workload/lifecycle/hooks";
import { CREATE_POD, newPod } from "#workload/pod/new-pod";
import { podSource } from "#workload/pod/pod";
import { withReadinessGates } from "#workload/pod/readiness-gates";
import type { Revision } from "#workload/revisions/revisions";
import { NAME_TAKEN, SELECTOR_MISMATCH } from "#workload/status/wait-reasons";
import { withClaimVolumes } from "#workload/templates/claim-templates";
import { doomedClaim, ownersFor, ownerWrites } from "./retention.ts";
import { asOf, type OrdinalSlot, pickedAmong, type Snapshot, type Storage } from "./snapshot.ts";

const WAITING_FOR_CLAIM = waitReason(
  "WaitingForClaim",
  "wait for the claim to go, and check its finalizers if it stays",
);

export function identityLabels({ context }: Snapshot, { name, ordinal }: OrdinalSlot): StringMap {
  return { [LABEL.podName]: name, ...(context.gates.PodIndexLabel && { [LABEL.podIndex]: String(ordinal) }) };
}

/** Falls back on the bare hash if the set's name and the hash do not fit in a label. */
export function revisionLabel({ name, hash }: Revision): StringMap {
  return { [LABEL.revision]: isLabelValue(name) ? name : hash };
}

export function newClaim(snapshot: Snapshot, place: OrdinalSlot, { template, name }: Storage): Create {
  const { metadata, spec } = snapshot.set;
  const { annotations, finalizers } = template.metadata;
  const labels = { ...template.metadata.labels, ...spec.selector.matchLabels };
  const ownerReferences = ownersFor(snapshot, place);
  return create(CLAIMS, {
    metadata: { namespace: metadata.namespace, name, labels, annotations, finalizers, ownerReferences },
    spec: template.spec,
  });
}

function podFor(snapshot: Snapshot, place: OrdinalSlot, revision: Revision): Create {
  const { set, context } = snapshot;
  const { metadata = {}, spec } = revision.template;
  const state = stateMetadata(
    bearsAll({ metadata }, set.spec.lifecycle?.preNormal) ? "Normal" : "PreparingNormal",
    context.now,
  );
  const gated = withReadinessGates(spec, [GATE_CONDITION.podReady]);
  const claims = place.storage.map((storage) => storage.template);
  const identity = { hostname: place.name, subdomain: set.spec.serviceName || undefined };
  const template = {
    metadata,
    spec: { ...withClaimVolumes(gated, claims, place.name), ...identity },
  };
  const labels = { ...identityLabels(snapshot, place), ...revisionLabel(revision), ...state.labels };
  return newPod(ADVANCED_STATEFUL_SETS, set, template, { name: place.name, labels, annotations: state.annotations });
}

/** The revision for each missing ordinal. A partition keeps the lowest ones old or, if unordered, a number of pods. */
function revisionsOf(snapshot: Snapshot): (gap: OrdinalSlot) => Revision {
  const { policy, wanted, gaps, current, history, context } = snapshot;
  const picked = pickedAmong(snapshot, gaps);
  const old = wanted.filter(
    ({ updated, pod }) => !updated && !(context.gates.PreparingUpdateAsUpdate && stateOf(pod) === "PreparingUpdate"),
  );
  const heldBack = new Set(
    policy.byCount
      ? gaps.filter((gap) => !picked.includes(gap)).slice(0, Math.max(policy.partition - old.length, 0))
      : gaps.filter(({ rank = 0 }) => rank < policy.partition),
  );
  return (gap) => (heldBack.has(gap) ? current : history.update);
}

function obstacleTo(snapshot: Snapshot, place: OrdinalSlot, pod: Create): Wait | undefined {
  const { set, context } = snapshot;
  const subject = place.name;
  if (context.view.get(podSource, { namespace: set.metadata.namespace, name: subject })) {
    const message = `pod ${subject} does not belong to the set, and has to go before the set can use its name`;
    return { reason: NAME_TAKEN, subject, message, event: "Warning" };
  }
  if (!matches(set.spec.selector, pod.object.metadata.labels)) {
    const message = `pod ${subject} would not match spec.selector, so it is not created`;
    return { reason: SELECTOR_MISMATCH, subject, message, event: "Warning" };
  }
  const doomed = doomedClaim(snapshot, place);
  const message = `pod ${subject} is created once its old claim ${doomed} has been deleted`;
  return doomed ? { reason: WAITING_FOR_CLAIM, subject: doomed, message, event: "Normal" } : undefined;
}

/** For each missing ordinal, creates its missing claims and then its pod. */
export function createPods(snapshot: Snapshot, places: readonly OrdinalSlot[]): PlanPart {
  const result = { actions: [] as Action[], waits: [] as Wait[] };
  const revisionOf = revisionsOf(snapshot);
  for (const gap of places) {
    const place = asOf(snapshot, gap, revisionOf(gap));
    const pod = podFor(snapshot, place, revisionOf(gap));
    const obstacle = obstacleTo(snapshot, place, pod);
    const claims = place.storage.filter(({ claim }) => !claim).map((storage) => newClaim(snapshot, place, storage));
    const writes = [...ownerWrites(snapshot, place), ...claims, pod];
    if (obstacle) result.waits.push(obstacle);
    else result.actions.push(act(CREATE_POD, place.name, `ordinal ${place.ordinal} has no pod`, ...writes));
  }
  return result;
}
