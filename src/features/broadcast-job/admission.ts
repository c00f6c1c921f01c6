import type { BroadcastJob } from "../../api/broadcast-job/schema.ts";
import { broadcastProblems, jobNameProblems, withBroadcastDefaults } from "../../api/broadcast-job/validate.ts";
import { jsonEqual } from "../../kube/json.ts";
import { newProblems } from "../../kube/problem.ts";
import type { Findings, KindRules } from "../../runtime/admission.ts";
import { checkTemplate, defaultTemplate } from "../../workload/template-admission.ts";

export const broadcastJobRules: KindRules<BroadcastJob> = {
  defaults({ object, old }, { gates }) {
    const template = defaultTemplate(object.spec.template, old?.spec.template, gates);
    return { ...object, spec: { ...withBroadcastDefaults(object.spec), template } };
  },
  validate({ object, old }, { view }) {
    const { template } = object.spec;
    const checked: Findings = jsonEqual(template, old?.spec.template)
      ? { problems: [] }
      : checkTemplate(view, { namespace: object.metadata.namespace, field: "spec.template", template });
    const own = newProblems(
      ({ metadata, spec }) => [...jobNameProblems(metadata.name), ...broadcastProblems(spec)],
      object,
      old,
    );
    return { ...checked, problems: [...own, ...checked.problems] };
  },
};
