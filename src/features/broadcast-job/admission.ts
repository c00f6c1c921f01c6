import type { BroadcastJob } from "../../api/broadcast-job/schema.ts";
import { broadcastProblems, jobNameProblems, withBroadcastDefaults } from "../../api/broadcast-job/validate.ts";
import { newProblems } from "../../kube/problem.ts";
import type { KindRules } from "../../runtime/admission/webhook.ts";
import { checkChangedTemplate, defaultTemplate } from "../../workload/templates/admission.ts";

export const broadcastJobRules: KindRules<BroadcastJob> = {
  defaults({ object, old }, { gates }) {
    const template = defaultTemplate(object.spec.template, old?.spec.template, gates);
    return { ...object, spec: { ...withBroadcastDefaults(object.spec), template } };
  },
  validate(change, { view }) {
    const checked = checkChangedTemplate(view, change);
    const own = newProblems(
      ({ metadata, spec }) => [...jobNameProblems(metadata.name), ...broadcastProblems(spec)],
      change.object,
      change.old,
    );
    return { ...checked, problems: [...own, ...checked.problems] };
  },
};
