import type { AdvancedDaemonSet } from "../../api/daemonset/schema.ts";
import { specProblems, withSpecDefaults } from "../../api/daemonset/validate.ts";
import { ANNOTATION } from "../../api/keys.ts";
import { lifecycleWarnings } from "../../api/workload.ts";
import { jsonEqual } from "../../kube/json.ts";
import { forbidden, newProblems, noEffect, type Problem, problemsOf } from "../../kube/problem.ts";
import type { Findings, KindRules, ObjectChange } from "../../runtime/admission/webhook.ts";
import type { Context } from "../../runtime/context.ts";
import { preDownloadWarnings } from "../../workload/in-place/pre-download.ts";
import { checkChangedTemplate, longRunningProblems } from "../../workload/templates/admission.ts";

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
