/** Whether a run starts now. */

import type { AdvancedCronJob } from "#api/cron-job/schema";
import { isTerminating, timestamp } from "#kube/objects";
import { type Action, type ActionType, act, remove } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { type PlanPart, type Wait, waitReason } from "#runtime/plan";
import { ENDS_BY_ITSELF, invalidSpec, PAUSED, SYMPTOM } from "#workload/status/wait-reasons";
import { type Child, type ChildKind, childName, newChild } from "./children.ts";
import { latestDue, parseSchedule, type Schedule } from "./schedule.ts";

const START_RUN: ActionType = { what: "create", done: "SuccessfulCreate", failed: "FailedCreate" };
const NOT_DUE = waitReason("NotDue", ENDS_BY_ITSELF);
const RUN_POSTPONED = waitReason(
  "RunPostponed",
  "wait for the active run, delete it, or change concurrencyPolicy",
  SYMPTOM,
);
const TOO_MANY_MISSED_TIMES = waitReason(
  "TooManyMissedTimes",
  "set startingDeadlineSeconds, if a late run is of no use",
);
const MANY_MISSED = 100;
/** Timers do not follow the wall clock when that is set, so none runs longer than this. */
const LONGEST_SLEEP = 10 * 60_000;

export interface Run extends PlanPart {
  /** A time that is due, but has its child already. */
  readonly found?: number;
}

function missedMany(schedule: Schedule, anchor: number, after: number, due: number): boolean {
  let time: number | undefined = after;
  for (let count = 0; count < MANY_MISSED && time !== undefined && time < due; count++) time = schedule(time, anchor);
  return time !== undefined && time < due;
}

function start(cron: AdvancedCronJob, kind: ChildKind, due: number, replaced: readonly Child[]): Action {
  const { resource } = kind.source;
  const names = replaced.map(({ metadata }) => metadata.name).join(", ");
  const reason = `the run of ${timestamp(due)} is due${names && `, and replaces ${names}`}`;
  const writes = [...replaced.map((child) => remove(resource, child)), newChild(cron, kind, due)];
  return { ...act(START_RUN, childName(cron, due), reason, ...writes), what: `create ${resource.kind}` };
}

export function planRun(
  cron: AdvancedCronJob,
  kind: ChildKind,
  active: readonly Child[],
  { view, now, timeZone }: Context,
): Run {
  const { metadata, spec, status } = cron;
  if (isTerminating(cron)) return {};
  if (spec.paused) return { waits: [{ reason: PAUSED, message: "spec.paused is true", passive: true }] };
  const schedule = parseSchedule(spec, timeZone);
  if (typeof schedule !== "function") return { waits: [invalidSpec(schedule)] };
  const anchor = Date.parse(status?.lastScheduleTime ?? metadata.creationTimestamp);
  const after = Math.max(anchor, now - Math.max(spec.startingDeadlineSeconds ?? Infinity, 0) * 1000);
  const due = latestDue(schedule, anchor, after, now);
  const next = schedule(Math.max(now, anchor), anchor);
  const wakeAt = next && Math.min(next, now + LONGEST_SLEEP);
  if (due === undefined) {
    const message = next ? `the next run is at ${timestamp(next)}` : "the schedule has no further time";
    return { waits: [{ reason: NOT_DUE, message, passive: true }], wakeAt };
  }
  if (view.get(kind.source, { namespace: metadata.namespace, name: childName(cron, due) }))
    return { found: due, wakeAt };
  const subject = active[0]?.metadata.name;
  if (subject && spec.concurrencyPolicy === "Forbid") {
    const message = `the next run starts once ${kind.source.resource.kind} ${subject} has ended`;
    return { waits: [{ reason: RUN_POSTPONED, subject, message, event: "Normal" }], wakeAt };
  }
  const replaced = spec.concurrencyPolicy === "Replace" ? active.filter((child) => !isTerminating(child)) : [];
  const message = `more than ${MANY_MISSED} runs were missed; only the latest is made up for`;
  const missed: Wait[] = missedMany(schedule, anchor, after, due)
    ? [{ reason: TOO_MANY_MISSED_TIMES, message, event: "Warning", passive: true }]
    : [];
  return { actions: [start(cron, kind, due, replaced)], waits: missed, wakeAt };
}
