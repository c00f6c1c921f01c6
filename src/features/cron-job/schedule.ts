/** A schedule as instants. */
import type { CronSpec } from "#api/cron-job/schema";
import { entry } from "#kube/objects";
import { forbidden, invalid, type Problem, required } from "#kube/problem";
import { parseDuration } from "#kube/time";
import { DAY, type Fields, parseFields, wallTimes } from "./fields.ts";
import { type Zone, zoneNamed } from "./zone.ts";

const FIELD = "spec.schedule";
const LONGEST = 1024;
/** A span of time that is longer than any jump in a zone's offset. */
const NEARBY = 1.5 * DAY;

const SHORTHANDS = {
  "@yearly": "0 0 1 1 *",
  "@annually": "0 0 1 1 *",
  "@monthly": "0 0 1 * *",
  "@weekly": "0 0 * * 0",
  "@daily": "0 0 * * *",
  "@midnight": "0 0 * * *",
  "@hourly": "0 * * * *",
};

/** The first time after an instant, if there is one. An interval is counted from the anchor. */
export type Schedule = (after: number, anchor: number) => number | undefined;

function offsetsNear(zone: Zone, time: number): [earlier: number, later: number] {
  return [zone(time - NEARBY), zone(time + NEARBY)];
}

/**
 * When the clocks change, a schedule of certain hours still runs once: a skipped time as late as the jump is long, and a
 * repeated one the first time. One that runs in every hour just follows the clock.
 */
function instantsOf(wall: number, zone: Zone, everyHour: boolean): number[] {
  const [earlier, later] = offsetsNear(zone, wall);
  if (earlier === later) return [wall - earlier];
  const real = [wall - earlier, wall - later].filter((instant) => zone(instant) === wall - instant);
  return everyHour ? real : [real[0] ?? wall - earlier];
}

function byCalendar(fields: Fields, zone: Zone): Schedule {
  const everyHour = fields[1].values.length === 24;
  return (after) => {
    let best: number | undefined;
    // Around a change, instants are not in the order of their wall times.
    for (const wall of wallTimes(fields, after + Math.min(...offsetsNear(zone, after)))) {
      if (best !== undefined && wall - Math.max(...offsetsNear(zone, wall)) >= best) break;
      for (const instant of instantsOf(wall, zone, everyHour))
        if (instant > after) best = Math.min(best ?? instant, instant);
    }
    return best;
  };
}

function byInterval(duration: string): Schedule | string {
  const length = parseDuration(duration);
  if (length === undefined) return `${JSON.stringify(duration)} is not a duration such as 90s or 1h30m`;
  const step = Math.max(Math.floor(length / 1000), 1) * 1000;
  return (after, anchor) => anchor + (Math.floor(Math.max(after - anchor, 0) / step) + 1) * step;
}

function parseLine(line: string, zone: Zone): Schedule | string {
  if (line.startsWith("@every ")) return byInterval(line.slice("@every ".length));
  const spelled = line.startsWith("@") ? entry(SHORTHANDS, line) : line;
  if (spelled === undefined) return `the shorthands are ${Object.keys(SHORTHANDS).join(", ")} and @every`;
  const fields = parseFields(spelled);
  return typeof fields === "string" ? fields : byCalendar(fields, zone);
}

export function parseSchedule(
  { schedule, timeZone }: Pick<CronSpec, "schedule" | "timeZone">,
  managersZone?: string,
): Schedule | Problem {
  if (!schedule) return required(FIELD);
  if (schedule.length > LONGEST) return invalid(FIELD, schedule, `must be at most ${LONGEST} characters`);
  if (timeZone !== undefined && schedule.includes("TZ"))
    return forbidden(FIELD, "it cannot name a zone when spec.timeZone is set");
  const [, prefixed, line = schedule] = /^(?:CRON_)?TZ=(\S*)\s*(.*)$/s.exec(schedule) ?? [];
  const name = prefixed ?? timeZone;
  const zone = name === undefined ? (zoneNamed(managersZone) ?? zoneNamed("UTC")) : zoneNamed(name);
  if (!zone)
    return invalid(
      prefixed === undefined ? "spec.timeZone" : FIELD,
      name,
      "unknown time zone: use an IANA name such as Europe/Berlin",
    );
  const parsed = parseLine(line, zone);
  return typeof parsed === "string" ? invalid(FIELD, schedule, parsed) : parsed;
}

/** The latest time after `after` and up to `now`. It looks back ever further, so a long outage costs little. */
export function latestDue(schedule: Schedule, anchor: number, after: number, now: number): number | undefined {
  for (let span = 1000; ; span *= 4) {
    let latest: number | undefined;
    let next = schedule(Math.max(after, now - span), anchor);
    for (; next !== undefined && next <= now; next = schedule(next, anchor)) latest = next;
    if (latest !== undefined || now - span <= after) return latest;
  }
}
