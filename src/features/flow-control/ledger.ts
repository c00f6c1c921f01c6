/** A flow control's sliding windows. The status is the only record, and every rounding errs towards refusing. */
import type { FlowControl, FlowControlStatus } from "#api/flow-control/kind";
import { FLOW_CONTROLS, flowControlProblems, parseInterval } from "#api/flow-control/kind";
import { ANNOTATION } from "#api/keys";
import { entry, timestamp, withEntries } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import type { Effect } from "#runtime/telemetry/effects";
import type { EventNote } from "#runtime/telemetry/events";
import { metricSpec } from "#runtime/telemetry/metrics";

const BUCKETS = 60;
const MOST_PENDING = 256;

export interface Window {
  readonly interval: string;
  readonly length: number;
  readonly limit: number;
  /** `[end, count]`, oldest first. */
  readonly buckets: readonly (readonly [number, number])[];
}

/** The status as it stands under the present spec at one moment. */
export interface Ledger extends Pick<FlowControlStatus, "pending" | "observedReset" | "lastChargeTime"> {
  /** Never before the last charge, whatever this replica's clock says. */
  readonly now: number;
  readonly windows: readonly Window[];
}

function widthOf(length: number): number {
  return Math.ceil(length / 1000 / BUCKETS) * 1000;
}

function withBuckets(window: Omit<Window, "buckets">, counts: Window["buckets"], now: number): Window {
  const sums = new Map<number, number>();
  for (const [end, count] of counts) sums.set(end, (sums.get(end) ?? 0) + count);
  const live = [...sums].filter(([end, count]) => count > 0 && now < end + window.length);
  return { ...window, buckets: live.sort(([a], [b]) => a - b) };
}

export function openLedger({ metadata, spec, status = {} }: FlowControl, clock: number): Ledger {
  const [problem] = flowControlProblems(spec);
  if (problem) throw new Error(describeProblem(problem));
  const reset = metadata.annotations?.[ANNOTATION.flowControlReset] || status.observedReset;
  const kept = reset === status.observedReset ? status : {};
  const now = Math.max(Math.floor(clock), Date.parse(kept.lastChargeTime ?? "") || 0);
  const stored = (kept.rules ?? [])
    .map(({ interval, buckets = [] }) => ({ length: parseInterval(interval) ?? 0, buckets }))
    .sort((a, b) => a.length - b.length);
  const windows = (spec?.limitRules ?? []).map(({ interval, limit }) => {
    const length = parseInterval(interval) ?? 0;
    const width = widthOf(length);
    const history = stored.find((rule) => rule.length >= length) ?? stored.at(-1);
    const counts = (history?.buckets ?? []).map(
      ({ end, count }) => [Math.ceil(Date.parse(end) / width) * width, count] as const,
    );
    return withBuckets({ interval, length, limit }, counts, now);
  });
  // Buckets taken over from another rule no longer show when a charge was made, so it cannot be refunded there.
  const unchanged = windows.every(({ length }) => stored.some((rule) => rule.length === length));
  return {
    now,
    windows,
    pending: unchanged ? kept.pending : undefined,
    observedReset: reset,
    lastChargeTime: kept.lastChargeTime,
  };
}

export function usedOf({ buckets }: Window): number {
  return buckets.reduce((sum, [, count]) => sum + count, 0);
}

function adding(ledger: Ledger, time: number, count: number): Window[] {
  return ledger.windows.map((window) => {
    const width = widthOf(window.length);
    return withBuckets(window, [...window.buckets, [(Math.floor(time / width) + 1) * width, count]], ledger.now);
  });
}

/** Makes a pending charge final: it still counts, but can no longer be refunded or moved. */
export function settle(ledger: Ledger, uid: string): Ledger {
  return { ...ledger, pending: withEntries(ledger.pending, { [uid]: undefined }) };
}

/** The ledger without the pod's pending charge, if it has one. */
export function refund(ledger: Ledger, uid: string): Ledger {
  const time = entry(ledger.pending, uid);
  return time === undefined ? ledger : { ...settle(ledger, uid), windows: adding(ledger, Date.parse(time), -1) };
}

export function charge(ledger: Ledger, uid: string, time: number): Ledger {
  const lastChargeTime = new Date(time).toISOString();
  // This runs between the read and the write of each deletion, where any delay causes conflicts, so it does not sort.
  const pending: Record<string, string> = { [uid]: lastChargeTime };
  const earlier = ledger.pending ?? {};
  const uids = Object.keys(earlier);
  const older = (a: string, b: string): string => ((earlier[b] ?? "") < (earlier[a] ?? "") ? b : a);
  const dropped = uids.length >= MOST_PENDING ? uids.reduce(older) : undefined;
  for (const each of uids) if (each !== dropped) pending[each] ??= earlier[each] ?? "";
  return { ...ledger, windows: adding(ledger, time, 1), pending, lastChargeTime };
}

/** When a full window has room again: never, under a limit of 0. */
function reopening(window: Window): number {
  let used = usedOf(window);
  for (const [end, count] of window.buckets) {
    used -= count;
    if (used < window.limit) return end + window.length;
  }
  return Infinity;
}

export interface Blockage {
  readonly reopensAt?: number;
  readonly message: string;
}

/** The full rule that reopens last, if any is full. */
export function blockageOf({ windows }: Ledger): Blockage | undefined {
  const full = windows.filter((window) => usedOf(window) >= window.limit);
  const last = Math.max(...full.map(reopening));
  const window = full.find((each) => reopening(each) === last);
  if (!window) return undefined;
  const usage = `${usedOf(window)} of ${window.limit} deletions in ${window.interval} are used`;
  return Number.isFinite(last)
    ? { reopensAt: last, message: `${usage}; it reopens at ${timestamp(last)}` }
    : { message: `${usage}; a limit of 0 freezes deletions` };
}

export function statusOf(
  { windows, pending, observedReset, lastChargeTime }: Ledger,
  old: FlowControlStatus | undefined,
): FlowControlStatus {
  const rules = windows.map((window) => {
    const buckets = window.buckets.map(([end, count]) => ({ end: timestamp(end), count }));
    return {
      interval: window.interval,
      limit: window.limit,
      used: usedOf(window),
      ...(buckets.length > 0 && { buckets }),
    };
  });
  return { ...old, rules, pending, observedReset, lastChargeTime };
}

const DELETIONS = metricSpec(
  "pod_deletion_flow_control",
  "Pod deletions that a flow control charged, refused or refunded.",
  ["name", "result"],
);

export const USED = metricSpec("pod_deletion_flow_control_used", "Deletions that count against a rule's limit.", [
  "name",
  "interval",
]);

export function counted({ metadata: { name } }: FlowControl, result: "charged" | "refused" | "refunded"): Effect {
  return { count: { metric: DELETIONS, labels: { name, result } } };
}

export function announced(object: FlowControl, event: EventNote): Effect {
  return { event, on: { resource: FLOW_CONTROLS, object } };
}

/** The event for a reset of the record. Admission or the controller emits it, whichever writes the reset first. */
export function resetNotice(control: FlowControl, { observedReset }: Ledger): Effect[] {
  if (observedReset === control.status?.observedReset) return [];
  const message = `the record of deletions was emptied for ${JSON.stringify(observedReset)}`;
  return [announced(control, { type: "Normal", reason: "FlowControlReset", message })];
}
