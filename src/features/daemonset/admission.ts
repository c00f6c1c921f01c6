import type { AdvancedDaemonSet } from "#api/daemonset/schema";
import { specProblems, withSpecDefaults } from "#api/daemonset/validate";
import { ANNOTATION } from "#api/keys";
import { lifecycleWarnings } from "#api/workload";
import { jsonEqual } from "#kube/json";
import { forbidden, newProblems, noEffect, type Problem, problemsOf } from "#kube/problem";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { preDownloadWarnings } from "#workload/in-place/pre-download";
import { checkChangedTemplate, longRunningProblems } from "#workload/templates/admission";

/** Values that are accepted, but will not do what they seem to. */
function warningsOf({ metadata, spec }: AdvancedDaemonSet, { gates }: Context): Problem[] {
  return problemsOf(
    spec.burstReplicas === 0 && { field: "spec.burstReplicas", message: "at 0, no pod is created, deleted or updated" },
    noEffect(
      `metadata.annotations[${ANNOTATION.progressiveCreation}]`,
      metadata.annotations?.[ANNOTATION.progressiveCreation] === "true" && !spec.scaleStrategy?.partitionedScaling,
      "v1beta1 goes by spec.scaleStrategy.partitionedScaling",
    ),
    lifecycleWarnings(spec.lifecycle),
    preDownloadWarnings(metadata, "PreDownloadImageForDaemonSetUpdate", gates),
  );
}

function validate(change: ObjectChange<AdvancedDaemonSet>, context: Context): Findings {
  const { object, old } = change;
  const checked = checkChangedTemplate(context.view, change);
  return {
    problems: problemsOf(
      newProblems(({ spec }) => [...specProblems(spec), ...longRunningProblems(spec)], object, old),
      old && !jsonEqual(object.spec.selector, old.spec.selector) && forbidden("spec.selector", "it cannot be changed"),
      checked.problems,
    ),
    warnings: [...warningsOf(object, context), ...(checked.warnings ?? [])],
  };
}

export const daemonSetRules: KindRules<AdvancedDaemonSet> = {
  defaults: ({ object }) => ({ ...object, spec: withSpecDefaults(object.spec) }),
  validate,
};
