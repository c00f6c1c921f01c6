/** Patches for the two readiness gates. Each returns the part of a `pods/status` patch, or undefined for no change. */
import { GATE_CONDITION } from "#api/keys";
import { findCondition, isTrue } from "#kube/conditions";
import { compareText, isList, isObject, parseUserJson } from "#kube/json";
import { type PodSpec, timestamp } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import type { Pod } from "./pod.ts";

/** Someone who keeps a pod unready through the shared `KruisePodReady` gate. */
export interface Holder {
  readonly userAgent: string;
  readonly key: string;
}

export function withReadinessGates(spec: PodSpec, types: readonly string[]): PodSpec {
  const present = spec.readinessGates ?? [];
  const missing = types.filter((type) => !present.some(({ conditionType }) => conditionType === type));
  return { ...spec, readinessGates: [...present, ...missing.map((conditionType) => ({ conditionType }))] };
}

function setGate(pod: Pod, type: string, open: boolean, details: object, now: number): object {
  const status = open ? "True" : "False";
  const moves = findCondition(pod.status.conditions, type)?.status !== status;
  const lastTransitionTime = timestamp(now);
  const gate = { type, status, ...details, ...(moves && { lastTransitionTime }) };
  // Taking the pod out of its Services at once is what makes a grace period count from this write.
  const unready = { type: "Ready", status: "False", reason: "ReadinessGatesNotReady", lastTransitionTime };
  return { status: { conditions: !open && isTrue(pod.status.conditions, "Ready") ? [gate, unready] : [gate] } };
}

export function setInPlaceGate(pod: Pod, open: boolean, now: number): object | undefined {
  const type = GATE_CONDITION.inPlaceUpdate;
  const status = findCondition(pod.status.conditions, type)?.status;
  if (!pod.spec.readinessGates.includes(type) || status === (open ? "True" : "False")) return undefined;
  return setGate(pod, type, open, open && !status ? {} : { reason: open ? null : "StartInPlaceUpdate" }, now);
}

function isHolder(value: unknown): value is Holder {
  return isObject(value) && typeof value.userAgent === "string" && typeof value.key === "string";
}

export function holdersOf(pod: Pod): Holder[] {
  const parsed = parseUserJson(findCondition(pod.status.conditions, GATE_CONDITION.podReady)?.message);
  return isList(parsed) ? parsed.filter(isHolder) : [];
}

export function sameHolder(a: Holder, b: Holder): boolean {
  return a.userAgent === b.userAgent && a.key === b.key;
}

/** Holders share one message, so send this patch guarded by version. */
export function changeHolders(
  pod: Pod,
  change: { add?: Holder; drop?: readonly Holder[] },
  now: number,
): object | undefined {
  if (!pod.spec.readinessGates.includes(GATE_CONDITION.podReady)) return undefined;
  const { add, drop = [] } = change;
  const old = holdersOf(pod);
  const kept = old.filter((holder) => !drop.some((dropped) => sameHolder(dropped, holder)));
  const added = add && !kept.some((holder) => sameHolder(add, holder)) ? [add] : [];
  if (kept.length === old.length && added.length === 0) return undefined;
  const holders = [...kept, ...added].sort(
    (a, b) => compareText(a.userAgent, b.userAgent) || compareText(a.key, b.key),
  );
  return setGate(pod, GATE_CONDITION.podReady, holders.length === 0, { message: JSON.stringify(holders) }, now);
}

/** A pod that has the `KruisePodReady` gate but not the condition can never be ready. */
export function initialisePodReady(pod: Pod, now: number): object | undefined {
  const type = GATE_CONDITION.podReady;
  const missing = pod.spec.readinessGates.includes(type) && !findCondition(pod.status.conditions, type)?.status;
  return missing ? setGate(pod, type, true, {}, now) : undefined;
}

/** One patch out of several optional parts, or undefined if there are none. */
export function together(...parts: readonly (object | undefined)[]): object | undefined {
  return parts.some((part) => part !== undefined) ? combinePatches(...parts) : undefined;
}
