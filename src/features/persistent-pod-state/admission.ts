/** Admission of PersistentPodStates, and of the pods that they pin. */
import { podStateKind } from "#api/persistent-pod-state/kind";
import { type PersistentPodState, POD_STATES } from "#api/persistent-pod-state/schema";
import { specProblems } from "#api/persistent-pod-state/validate";
import { controllerOf, isSubdomain, isTerminating, type WholePod } from "#kube/objects";
import { forbidden, invalid, newProblems, noEffect, type Problem } from "#kube/problem";
import { policiesIn, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import {
  type AdmissionRequest,
  type Findings,
  type ObjectChange,
  type Verdict,
  webhooksOf,
} from "#runtime/admission/webhook";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { referenceKey } from "#workload/owners/controllers";
import { listedKind } from "#workload/owners/custom-kinds";
import { POD_CREATE, podsOfWorkload } from "#workload/pod/requests";
import { pinned } from "./pins.ts";
import { builtInSource, CUSTOM_KINDS, stateSource, statesFor } from "./target.ts";

function targetProblems({ object, old }: ObjectChange<PersistentPodState>, context: Context): Problem[] {
  const [{ namespace, name }, { targetRef }] = [object.metadata, object.spec];
  const field = "spec.targetRef";
  if (old)
    return referenceKey(namespace, old.spec.targetRef) === referenceKey(namespace, targetRef)
      ? []
      : [forbidden(field, "its group, kind and name cannot be changed")];
  const listed = builtInSource(targetRef) ?? listedKind(CUSTOM_KINDS, targetRef, context);
  if (typeof listed === "string") return [invalid(field, targetRef, listed)];
  return statesFor(liveView(context.view, namespace), namespace, targetRef)
    .filter(({ metadata }) => metadata.name !== name)
    .map(({ metadata }) =>
      forbidden(field, `PersistentPodState ${metadata.name} has the same target; edit that one, or delete it first`),
    );
}

function validate(change: ObjectChange<PersistentPodState>, context: Context): Findings {
  const own = newProblems(({ spec }) => specProblems(spec), change.object, change.old);
  return {
    problems: own.length > 0 ? own : targetProblems(change, context),
    warnings: noEffect("spec", !context.gates.PodWebhook, "pods are pinned only with the PodWebhook gate on"),
  };
}

export const POD_STATE_WEBHOOKS = webhooksOf(podStateKind, { validate });

/** A read that fails refuses the pod: created unpinned, it would overwrite its own record. */
function reviewPod({ object, namespace }: AdmissionRequest, { view }: Context): Verdict {
  const pod = object as WholePod;
  const owner = controllerOf(pod);
  const [cached] = owner && pod.metadata.name ? statesFor(view, namespace, owner) : [];
  // The record may have been written, or forgotten, a moment ago.
  const state = cached && readLive(view, POD_STATES, cached.metadata);
  return state && state.metadata.uid === cached.metadata.uid && !isTerminating(state)
    ? { object: pinned(pod, state) }
    : {};
}

function scopesOf({ metadata: { namespace = "" }, spec }: PersistentPodState, { view }: Context): Scope[] {
  if (!isSubdomain(spec?.targetRef?.name ?? "")) return [];
  // Only the kind and name are passed on: a Deployment's pods would be looked up, and it is no target.
  const { kind, name } = spec.targetRef;
  return podsOfWorkload(view, namespace, { kind, name }, "object").map((scope) => ({
    ...scope,
    namespaces: [namespace],
  }));
}

export const podStateRule: ScopedRule = {
  requests: [POD_CREATE],
  policies: policiesIn(stateSource, scopesOf),
  review: reviewPod,
};
