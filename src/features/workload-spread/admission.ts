/** Admission of the WorkloadSpreads themselves. */

import { workloadSpreadKind } from "#api/workload-spread/kind";
import type { Subset, WorkloadSpread } from "#api/workload-spread/schema";
import { specProblems } from "#api/workload-spread/validate";
import { jsonEqual } from "#kube/json";
import type { ClaimTemplate, KubeObject, LabelSelector, PodTemplate } from "#kube/objects";
import { forbidden, invalid, newProblems, noEffect, type Problem, problemsOf } from "#kube/problem";
import { matches } from "#kube/selector";
import { type Findings, type ObjectChange, type Webhook, webhooksOf } from "#runtime/admission/webhook";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { referenceKey, sourceOf } from "#workload/owners/controllers";
import { type PlacementAt, patchProblems, termProblems } from "#workload/placement/admission";
import { cloneSetSource } from "#workload/sources";
import { strategicMerge } from "#workload/templates/strategic-merge";
import { placementOf, spreadsIn } from "./membership.ts";
import { criticalSecondsOf } from "./places.ts";
import { spreadIsOn } from "./pod-rules.ts";
import { readWorkload, targetKindOf } from "./target.ts";
import { whitelisted } from "./whitelist.ts";

/** The first release in which ReplicaSets heed deletion costs by default. */
const COSTS_SINCE = 22;

interface Templated extends KubeObject {
  readonly spec?: {
    readonly selector?: LabelSelector;
    readonly template?: PodTemplate;
    readonly volumeClaimTemplates?: readonly ClaimTemplate[];
  };
}

function ownProblems({ spec }: WorkloadSpread): Problem[] {
  return specProblems(spec, targetKindOf(spec.targetRef)?.byOrdinal ?? false);
}

function targetProblems(
  { object: { metadata, spec }, old }: ObjectChange<WorkloadSpread>,
  context: Context,
): Problem[] {
  const { namespace, name } = metadata;
  const field = "spec.targetRef";
  const hasSameTarget = (other: WorkloadSpread): boolean =>
    referenceKey(namespace, other.spec.targetRef) === referenceKey(namespace, spec.targetRef);
  if (old) return hasSameTarget(old) ? [] : [forbidden(field, "its group, kind and name cannot be changed")];
  const custom = targetKindOf(spec.targetRef) ? undefined : whitelisted(spec.targetRef, context);
  if (typeof custom === "string") return [invalid(field, spec.targetRef, custom)];
  const competitor = spreadsIn(liveView(context.view, namespace), namespace).find(
    (other) => other.metadata.name !== name && hasSameTarget(other),
  );
  return competitor
    ? [
        forbidden(
          field,
          `WorkloadSpread ${competitor.metadata.name} has the same target; edit that one, or delete it first`,
        ),
      ]
    : [];
}

/** The workload would let go of each pod that got the patch, running ones included, and make new ones without end. */
function relabelProblems({ field, patch }: PlacementAt, target: Templated | undefined): Problem[] {
  const { selector, template } = target?.spec ?? {};
  if (!selector || !template || !matches(selector, template.metadata?.labels)) return [];
  return matches(selector, strategicMerge(template, patch).metadata?.labels)
    ? []
    : [forbidden(`${field}.patch`, "it may not change the labels by which the target selects its pods")];
}

function subsetProblems(
  { object: { metadata, spec }, old }: ObjectChange<WorkloadSpread>,
  { view }: Context,
): Problem[] {
  const { namespace } = metadata;
  const isNew = (subset: Subset): boolean =>
    !old?.spec.subsets.some((each) => jsonEqual(placementOf(each), placementOf(subset)));
  const changed = spec.subsets.flatMap((subset, i): PlacementAt[] =>
    isNew(subset) ? [{ ...placementOf(subset), field: `spec.subsets[${i}]` }] : [],
  );
  const patched = targetKindOf(spec.targetRef) && changed.some(({ patch }) => patch);
  const target: Templated | undefined = patched ? readWorkload(view, namespace, spec.targetRef) : undefined;
  const { template, volumeClaimTemplates: claims } = target?.spec ?? {};
  const problems = [
    ...termProblems(view, namespace, changed, { required: "requiredNodeSelector", preferred: "preferredNodeSelector" }),
    ...patchProblems(view, changed, template && { namespace, template, claims }),
  ];
  return problems.length > 0 ? problems : changed.flatMap((subset) => relabelProblems(subset, target));
}

function warningsOf({ spec }: WorkloadSpread, { server }: Context): Problem[] {
  const idle = spec.scheduleStrategy?.type === "Adaptive" && criticalSecondsOf(spec) === undefined;
  const unheeded =
    server.minor < COSTS_SINCE && targetKindOf(spec.targetRef)?.costed && sourceOf(spec.targetRef) !== cloneSetSource;
  return problemsOf(
    idle && {
      field: "spec.scheduleStrategy.type",
      message: "acts as Fixed until adaptive.rescheduleCriticalSeconds is set",
    },
    noEffect(
      "spec.scheduleStrategy.adaptive.disableSimulationSchedule",
      spec.scheduleStrategy?.adaptive?.disableSimulationSchedule === false,
      "scheduling is never simulated; Adaptive goes by the real scheduler's verdict",
    ),
    unheeded && {
      field: "spec.targetRef",
      message: "scale-in follows the subsets only from Kubernetes 1.22, or on 1.21 with its PodDeletionCost gate",
    },
  );
}

function validate(change: ObjectChange<WorkloadSpread>, context: Context): Findings {
  const { object, old } = change;
  const own = newProblems(ownProblems, object, old);
  return {
    problems: own.length > 0 ? own : [...targetProblems(change, context), ...subsetProblems(change, context)],
    warnings: warningsOf(object, context),
  };
}

const GATE_IS_OFF = { code: 403, reason: "Forbidden", message: "the WorkloadSpread feature gate is off" };

export const SPREAD_WEBHOOKS = webhooksOf(workloadSpreadKind, { refusesAsBadRequest: true, validate }).map(
  (webhook): Webhook => ({
    ...webhook,
    review: (request, context) =>
      spreadIsOn(context) || request.oldObject?.metadata.deletionTimestamp
        ? webhook.review(request, context)
        : { refusal: GATE_IS_OFF },
  }),
);
