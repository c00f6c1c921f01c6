/** An object can be stored without passing admission. Its plan then touches nothing, and says why. */
import { isList } from "../../kube/json.ts";
import { describeProblem, type Problem, required } from "../../kube/problem.ts";
import type { PodTemplate } from "../../kube/types.ts";
import type { Wait } from "../../runtime/plan.ts";
import { INVALID_SPEC } from "./wait-reasons.ts";

export function invalidSpec(problem: Problem): Wait {
  return { reason: INVALID_SPEC, message: describeProblem(problem), event: "Warning", passive: true };
}

/** The revision of a template with no container cannot be read back, so each pass would record another. */
export function containerProblems(template: PodTemplate | undefined): Problem[] {
  const containers = template?.spec?.containers;
  return isList(containers) && containers.length > 0 ? [] : [required("spec.template.spec.containers")];
}
