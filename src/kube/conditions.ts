import { timestamp } from "./objects.ts";

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
  readonly lastTransitionTime?: string;
  readonly lastUpdateTime?: string;
}

export function findCondition<C extends Pick<Condition, "type">>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function isTrue(conditions: readonly Pick<Condition, "type" | "status">[] | undefined, type: string): boolean {
  return findCondition(conditions, type)?.status === "True";
}

/** `next`, with a `lastTransitionTime` that moves only when the status does. */
export function transition<C extends Condition>(
  conditions: readonly Condition[] | undefined,
  next: C,
  now: number,
): C & { lastTransitionTime: string } {
  const old = findCondition(conditions, next.type);
  return { ...next, lastTransitionTime: (old?.status === next.status && old.lastTransitionTime) || timestamp(now) };
}

/** The list with this condition in it. `lastUpdateTime` moves with the status, reason or message. */
export function withCondition(
  conditions: readonly Condition[] | undefined,
  next: Condition,
  now: number,
): readonly Condition[] {
  const old = findCondition(conditions, next.type);
  if (conditions && old?.status === next.status && old.reason === next.reason && old.message === next.message)
    return conditions;
  const written = transition(conditions, { ...next, lastUpdateTime: timestamp(now) }, now);
  return old ? (conditions ?? []).map((each) => (each === old ? written : each)) : [...(conditions ?? []), written];
}
