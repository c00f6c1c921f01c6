import { type Condition, findCondition, transition } from "#kube/conditions";
import { type ActionType, describeFailure } from "#runtime/actions";
import type { PlanContext } from "#runtime/plan";

export interface FailureCondition {
  readonly type: string;
  /** Which of the last pass's failures it reports. */
  belongs(this: void, action: ActionType): boolean;
  /** Whether this pass acts. A new leader keeps the old condition until it has tried for itself. */
  readonly acting: boolean;
  /** An obstacle that the plan itself sees. It goes before any failure. */
  readonly obstacle?: string;
}

/** The condition while something fails, and otherwise nothing. */
export function failureCondition(
  old: readonly Condition[] | undefined,
  { type, belongs, acting, obstacle }: FailureCondition,
  { failures, now }: PlanContext,
): Condition[] {
  const [first] = (failures ?? [])
    .filter((failure) => belongs(failure.type))
    .map(describeFailure)
    .sort();
  const inherited = failures === undefined && acting ? findCondition(old, type)?.message : undefined;
  const message = obstacle ?? first ?? inherited;
  return message === undefined ? [] : [transition(old, { type, status: "True", message }, now)];
}
