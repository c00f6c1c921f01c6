/** Admission of gates and providers. */
import { gatePolicyOf, type RolloutGate } from "#api/rollout-gates/gate";
import type { GateProvider } from "#api/rollout-gates/provider";
import { gateProblems, gateWarnings, providerProblems } from "#api/rollout-gates/validate";
import { jsonEqual } from "#kube/json";
import { forbidden, newProblems } from "#kube/problem";
import { JOBS } from "#kube/resource";
import { deniedTo } from "#runtime/admission/access-review";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { View } from "#runtime/view";
import { checkTemplate } from "#workload/templates/admission";
import { unusableProviders } from "./status.ts";

function jobFindings(change: ObjectChange<RolloutGate>, view: View): Findings[] {
  const { object, old } = change;
  const before = old ? gatePolicyOf(old).checks : [];
  return gatePolicyOf(object).checks.flatMap((check, i): Findings[] => {
    if (!check.job || before.some((each) => jsonEqual(each, check))) return [];
    const [field, { namespace }] = [`spec.checks[${i}].job`, object.metadata];
    const why = `${change.user?.username} may not create Jobs in namespace ${namespace}, and so may not write a job check`;
    const denied = deniedTo(view, change.user, [{ verb: "create", resource: JOBS, namespace }]);
    if (denied.length > 0) return [{ problems: [forbidden(field, why)] }];
    return [
      checkTemplate(view, { namespace, field, template: { spec: { ...check.job.spec, restartPolicy: "Never" } } }),
    ];
  });
}

export const gateRules: KindRules<RolloutGate> = {
  validate(change, { view }) {
    const { object, old } = change;
    const problems = newProblems(gateProblems, object, old);
    if (problems.length > 0 || (old && jsonEqual(object.spec, old.spec))) return { problems };
    const jobs = jobFindings(change, view);
    return {
      problems: jobs.flatMap((each) => each.problems),
      warnings: [
        ...unusableProviders(object, view),
        ...gateWarnings(object),
        ...jobs.flatMap(({ warnings = [] }) => warnings),
      ],
    };
  },
};

export const providerRules: KindRules<GateProvider> = {
  validate: ({ object, old }) => ({ problems: newProblems(providerProblems, object, old) }),
};
