/** Keeps a PersistentPodState beside each workload whose annotations ask for one. It has the workload's name. */

import { asks, specAskedBy } from "#api/persistent-pod-state/annotations";
import { type PersistentPodState, POD_STATES, STATE_ANNOTATION } from "#api/persistent-pod-state/schema";
import { type Address, addressOf, controllerOf, isControlledBy, isTerminating } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { apiVersionOf, controllerReference } from "#kube/resource";
import { type ActionType, actOn, create, patch, removeUnchanged } from "#runtime/actions";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { mergeAll, type Plan, type PlanPart, waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { referenceKey, referenceTo } from "#workload/owners/controllers";
import { BUILT_IN, stateSource, statesFor } from "./target.ts";

export const NOT_GENERATED = waitReason(
  "PersistentPodStateNotGenerated",
  "remove that obstacle, or the annotation that asks for it",
);
const CREATE: ActionType = { what: "create", done: "PersistentPodStateGenerated", failed: NOT_GENERATED.name };
const UPDATE: ActionType = { what: "update", failed: NOT_GENERATED.name };
const DELETE: ActionType = { what: "delete", done: "PersistentPodStateRemoved" };

/** `--cascade=orphan` leaves a generated object behind for the next workload of that name. */
function belongsTo(state: PersistentPodState, { resource, object }: Subject): boolean {
  const { namespace, annotations } = state.metadata;
  const isFor =
    referenceKey(namespace, state.spec?.targetRef ?? {}) ===
    referenceKey(namespace, referenceTo(resource, object.metadata));
  return (
    isFor &&
    (controllerOf(state) ? isControlledBy(state, object) : annotations?.[STATE_ANNOTATION.generated] === "true")
  );
}

function decide(workload: Subject, view: View): PlanPart {
  const { resource, object } = workload;
  const { namespace, name } = object.metadata;
  if (isTerminating(object)) return {};
  const existing = view.get(stateSource, { namespace, name });
  const ours = existing && !isTerminating(existing) && belongsTo(existing, workload) ? existing : undefined;
  if (!asks(object)) {
    const unwanted = ours && isControlledBy(ours, object);
    return {
      actions: unwanted ? [actOn(DELETE, "its workload no longer asks for it", removeUnchanged(POD_STATES, ours))] : [],
    };
  }
  const obstacle = (why: string): PlanPart => ({
    waits: [
      {
        reason: NOT_GENERATED,
        message: `cannot generate PersistentPodState ${name}: ${why}`,
        event: "Warning",
        passive: true,
      },
    ],
  });
  const asked = specAskedBy(object);
  if (typeof asked === "string") return obstacle(asked);
  const reference = { ...controllerReference(resource, object), blockOwnerDeletion: false };
  const annotations = { [STATE_ANNOTATION.generated]: "true" };
  const reason = `${STATE_ANNOTATION.generate} asks for it`;
  if (ours) {
    const spec = mergeDiff(ours.spec, { ...ours.spec, ...asked });
    const metadata = controllerOf(ours)
      ? undefined
      : { ownerReferences: [...(ours.metadata.ownerReferences ?? []), reference] };
    return { actions: spec || metadata ? [actOn(UPDATE, reason, patch(POD_STATES, ours, { metadata, spec }))] : [] };
  }
  if (existing) return obstacle("an object that this workload does not own has that name");
  const targetRef = { apiVersion: apiVersionOf(resource), kind: resource.kind, name };
  const [other] = statesFor(view, namespace, targetRef);
  if (other) return obstacle(`PersistentPodState ${other.metadata.name} already has this target`);
  const metadata = { namespace, name, annotations, ownerReferences: [reference] };
  const draft = {
    apiVersion: apiVersionOf(POD_STATES),
    kind: POD_STATES.kind,
    metadata,
    spec: { targetRef, ...asked },
  };
  return { actions: [actOn(CREATE, reason, create(POD_STATES, draft))] };
}

/** The events of its actions go to the workload. */
export function planFor(workload: Subject, view: View): PlanPart {
  const part = decide(workload, view);
  return { ...part, actions: part.actions?.map((action) => ({ ...action, eventsOn: workload })) };
}

/** A native and an Advanced StatefulSet can have the same name. Whichever gets the object first keeps it. */
function planAt(address: Address, view: View): Plan {
  const workloads = BUILT_IN.flatMap((source): Subject[] => {
    const object = view.get(source, address);
    return object ? [{ resource: source.resource, object }] : [];
  });
  const parts = workloads.map((workload) => planFor(workload, view));
  const { actions, waits } = mergeAll(parts);
  return { owner: workloads[parts.findIndex((part) => part.waits)], actions: actions.slice(0, 1), waits };
}

export function planGenerated(key: string, { view }: Context): Plan {
  const address = addressOf(key);
  const plan = planAt(address, view);
  // The records go with the object, so the cache alone does not decide that.
  return plan.actions?.some(({ type }) => type === DELETE) ? planAt(address, liveView(view, address.namespace)) : plan;
}
