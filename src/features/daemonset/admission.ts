import type { AdvancedDaemonSet, DaemonSetSpec } from "#api/daemonset/schema";
import { specProblems, withSpecDefaults } from "#api/daemonset/validate";
import { ANNOTATION } from "#api/keys";
import { lifecycleWarnings } from "#api/workload";
import { scaled } from "#kube/int-or-percent";
import { isList, isObject, jsonEqual } from "#kube/json";
import { forbidden, newProblems, noEffect, type Problem, problemsOf } from "#kube/problem";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { preDownloadWarnings } from "#workload/in-place/pre-download";
import { checkChangedTemplate, longRunningProblems } from "#workload/templates/admission";

/** A surge pod starts beside the old one, and the scheduler gives a node's port to one pod at a time. */
function hostPortWarnings({ updateStrategy, template }: DaemonSetSpec): Problem[] {
  const { type, rollingUpdate } = updateStrategy ?? {};
  if (type === "OnDelete" || !scaled(rollingUpdate?.maxSurge, 100, "up")) return [];
  const { hostNetwork, ...lists } = template.spec ?? {};
  // The template may be malformed: the server's verdict on it comes with these warnings, not before them.
  const objectsIn = (list: unknown): Record<string, unknown>[] =>
    isList(list) ? list.map((each) => (isObject(each) ? each : {})) : [];
  return (["initContainers", "containers"] as const).flatMap((list) =>
    objectsIn(lists[list]).flatMap(({ ports, restartPolicy }, i) =>
      objectsIn(list === "containers" || restartPolicy === "Always" ? ports : []).flatMap((port, j) => {
        const key = hostNetwork && !port.hostPort ? "containerPort" : "hostPort";
        const number = port[key];
        if (typeof number !== "number" || number === 0) return [];
        const message = `with maxSurge an update hangs, since the old pod holds port ${number} of the node until the new one is ready; use maxUnavailable instead`;
        return { field: `spec.template.spec.${list}[${i}].ports[${j}].${key}`, message };
      }),
    ),
  );
}

/** Values that are accepted, but will not do what they seem to. */
function warningsOf({ metadata, spec }: AdvancedDaemonSet, { gates }: Context): Problem[] {
  return problemsOf(
    spec.burstReplicas === 0 && { field: "spec.burstReplicas", message: "at 0, no pod is created, deleted or updated" },
    noEffect(
      `metadata.annotations[${ANNOTATION.progressiveCreation}]`,
      metadata.annotations?.[ANNOTATION.progressiveCreation] === "true" && !spec.scaleStrategy?.partitionedScaling,
      "v1beta1 goes by spec.scaleStrategy.partitionedScaling",
    ),
    hostPortWarnings(spec),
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
