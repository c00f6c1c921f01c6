import fc from "fast-check";
import { expect, test } from "vitest";
import { latestDue, parseSchedule } from "./schedule.ts";

function times(schedule, from, count, timeZone = schedule.includes("TZ") ? undefined : "UTC") {
  const next = parseSchedule({ schedule, timeZone });
  const anchor = Date.parse(`${from}Z`);
  let time = anchor;
  return Array.from({ length: count }, () => {
    time = next(time, anchor);
    return new Date(time).toISOString().slice(5, 16).replace("T", " ");
  });
}

// 1 January 2026 is a Thursday.
test.for([
  ["10/20 * * * *", ["01-01 00:10", "01-01 00:30", "01-01 00:50", "01-01 01:10"]],
  ["0 0 13 * 5", ["01-02 00:00", "01-09 00:00", "01-13 00:00", "01-16 00:00"]],
  ["0 0 */2 * 1", ["01-03 00:00", "01-05 00:00", "01-07 00:00", "01-09 00:00", "01-11 00:00", "01-12 00:00"]],
  ["0 0 */1 * mon", ["01-05 00:00", "01-12 00:00"]],
  ["0  1-5/2,23\t? FEB-mar Sun", ["02-01 01:00", "02-01 03:00", "02-01 05:00", "02-01 23:00", "02-08 01:00"]],
  ["0 0 29 2 *", ["02-29 00:00"]],
  ["@weekly", ["01-04 00:00"]],
  ["@monthly", ["02-01 00:00"]],
  ["@every 1h30m", ["01-01 01:30", "01-01 03:00"]],
  ["@every 1.5m999999us", ["01-01 00:01", "01-01 00:03"]],
  ["CRON_TZ=Asia/Kathmandu @daily", ["01-01 18:15"]],
  ["TZ=America/St_Johns 0 0 * * *", ["01-01 03:30"]],
])("%j runs at %j", ([schedule, expected]) => {
  expect(times(schedule, "2026-01-01T00:00", expected.length)).toEqual(expected);
});

test.for([
  ["back", "0 2 * * *", "Europe/Berlin", "2026-10-23T12:00", ["10-24 00:00", "10-25 00:00", "10-26 01:00"]],
  ["forward", "0 2 * * *", "Europe/Berlin", "2026-03-27T12:00", ["03-28 01:00", "03-29 01:00", "03-30 00:00"]],
  ["forward", "30 2,3 * * *", "Europe/Berlin", "2026-03-29T00:00", ["03-29 01:30", "03-30 00:30"]],
  [
    "back",
    "30 * * * *",
    "Europe/Berlin",
    "2026-10-24T23:00",
    ["10-24 23:30", "10-25 00:30", "10-25 01:30", "10-25 02:30"],
  ],
  ["forward", "30 * * * *", "Europe/Berlin", "2026-03-29T00:00", ["03-29 00:30", "03-29 01:30", "03-29 02:30"]],
  ["forward", "@midnight", "America/Santiago", "2026-09-05T00:00", ["09-05 04:00", "09-06 04:00", "09-07 03:00"]],
  ["forward", "15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00", ["10-03 15:45", "10-04 15:15"]],
] as const)("when the clocks go %s, %j in %s runs once at each time", ([, schedule, zone, from, expected]) => {
  expect(times(schedule, from, expected.length, zone)).toEqual(expected);
});

test.for([
  ["", undefined, "Required"],
  ["0 0 0 * * *", undefined, "needs 5 fields"],
  ["0 0 * * 7", undefined, "from 0 to 6"],
  ["0 0 L * *", undefined, "from 1 to 31"],
  ["0 0 * * 1#2", undefined, "is not *"],
  ["0 0 * * fri-mon", undefined, "descending"],
  ["*/0 * * * *", undefined, "step of 0"],
  [", * * * *", undefined, "is not *"],
  ["@reboot", undefined, "shorthands"],
  ["@DAILY", undefined, "shorthands"],
  ["@every 1d", undefined, "not a duration"],
  ["TZ=UTC", undefined, "needs 5 fields"],
  ["TZ=Nowhere @daily", undefined, "unknown time zone"],
  ["TZ=UTC @daily", "UTC", "cannot name a zone"],
  ...["", "Local", "local", "+01:00", "CST", "../etc"].map((zone) => ["@daily", zone, "unknown time zone"]),
])("%j in %j is refused: %s", ([schedule, timeZone, why]) => {
  expect(parseSchedule({ schedule, timeZone }).message).toContain(why);
});

test("every zone that Node.js lists is accepted", () => {
  const refused = Intl.supportedValuesOf("timeZone").filter(
    (timeZone) => typeof parseSchedule({ schedule: "@daily", timeZone }) !== "function",
  );
  expect(refused).toEqual([]);
});

test("a date that never occurs is accepted and never runs", () => {
  expect(parseSchedule({ schedule: "0 0 30 2 *" })(0, 0)).toBeUndefined();
});

test("the latest due time is the last that stepping through every time reaches", () => {
  const schedules = fc.constantFrom("0 2 * * *", "*/20 * * * *", "10,50 1-3 * * sun", "@every 7h");
  const hours = fc.integer({ min: 0, max: 100 }).map((count) => count * 3_599_000);
  const property = fc.property(
    schedules,
    fc.constantFrom("2026-03-27", "2026-10-23"),
    hours,
    hours,
    (schedule, day, offset, length) => {
      const next = parseSchedule({ schedule, timeZone: "Europe/Berlin" });
      const after = Date.parse(day) + offset;
      let last;
      for (let time = next(after, after); time <= after + length; time = next(time, after)) last = time;
      expect(latestDue(next, after, after, after + length)).toBe(last);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 40 });
});
