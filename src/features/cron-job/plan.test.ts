import { expect, test } from "vitest";
import { ADVANCED_CRON_JOBS } from "#api/cron-job/schema";
import { JOBS } from "#kube/resource";
import { cronJob } from "../../../test/support/kinds/advanced.ts";
import { actionsOf, createdBy, ownedBy, reasonsOf, subjectsOf } from "../../../test/support/unit/passes.ts";
import { contextOf, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { planCronJob } from "./plan.ts";

const at = (clock) => `2026-01-01T${clock}:00Z`;
const nameAt = (clock) => `web-${Date.parse(at(clock)) / 1000}`;
const RELEASE = "remove the finalizer of";

/** Every ten minutes, last at 10:00. A child is `[its time, its true condition, its metadata]`. */
function plan({ now = at("10:35"), last = "10:00", children = [], gone, ...options }) {
  const cron = {
    ...cronJob({ timeZone: "UTC", ...options }),
    metadata: meta("web"),
    status: { lastScheduleTime: at(last) },
  };
  const jobs = children.map(([clock, type, metadata]) => ({
    metadata: meta(nameAt(clock), {
      annotations: { "apps.kruise.io/scheduled-at": at(clock) },
      ownerReferences: ownedBy(cron),
      ...metadata,
    }),
    status: { startTime: at(clock), conditions: [{ type, status: "True" }] },
  }));
  return planCronJob(
    "shop/web",
    contextOf({
      view: viewOf([
        [ADVANCED_CRON_JOBS, gone ? [] : [cron]],
        [JOBS, jobs],
      ]),
      now: Date.parse(now),
    }),
  );
}

test.for([
  [{}, ["10:30"]],
  [{ startingDeadlineSeconds: 600 }, ["10:30"]],
  [{ startingDeadlineSeconds: 120 }, []],
  [{ startingDeadlineSeconds: 0, now: at("10:30") }, []],
  [{ paused: true }, []],
  [{ last: "10:30" }, []],
  [{ schedule: "@every 17m", startingDeadlineSeconds: 120 }, ["10:34"]],
  [{ children: [["10:00"]] }, ["10:30"]],
  [{ children: [["10:00"]], concurrencyPolicy: "Forbid" }, []],
  [{ children: [["10:00", "Failed"]], concurrencyPolicy: "Forbid" }, ["10:30"]],
])("resumed at 10:35 with %j, it runs %j", ([options, runs]) => {
  expect(subjectsOf(plan(options), "create Job")).toEqual(runs.map(nameAt));
});

test("more than 100 missed times end in one run and a warning", () => {
  const late = plan({ now: "2026-01-02T03:00:00Z" });
  expect([createdBy(late, "create Job").length, reasonsOf(late)]).toEqual([1, ["TooManyMissedTimes"]]);
  expect(reasonsOf(plan({ now: "2026-01-02T02:40:00Z" }))).toEqual([]);
});

test("a child is named and stamped for its time, and has the template's metadata", () => {
  const template = { jobTemplate: { metadata: { labels: { a: "b" } }, spec: { backoffLimit: 1 } } };
  const result = plan({ template, schedule: "0 8 * * *", timeZone: "Asia/Shanghai", now: "2026-01-02T00:00:00Z" });
  expect(createdBy(result, "create Job")).toMatchObject([
    {
      metadata: {
        name: "web-1767312000",
        labels: { a: "b" },
        annotations: { "apps.kruise.io/scheduled-at": "2026-01-02T00:00:00Z" },
      },
      spec: { backoffLimit: 1 },
    },
  ]);
});

test("Replace deletes the active children, and only those, before it creates", () => {
  const [{ writes }] = actionsOf(
    plan({ concurrencyPolicy: "Replace", children: [["09:50", "Complete"], ["10:00"]] }),
    "create Job",
  );
  expect(writes.map(({ verb, target, object }) => [verb, (target ?? object).metadata.name])).toEqual([
    ["delete", nameAt("10:00")],
    ["create", nameAt("10:30")],
  ]);
});

test("of five successful and two failed children, the oldest go", () => {
  const children = [
    ...["01", "02", "03", "04", "05"].map((hour) => [`${hour}:00`, "Complete"]),
    ["06:00", "Failed"],
    ["07:00", "Failed"],
  ];
  expect(subjectsOf(plan({ children, paused: true }), "delete Job")).toEqual(["02:00", "01:00", "06:00"].map(nameAt));
});

test("a child is neither released nor trimmed until its run is on record, unless the cron job has gone", () => {
  const options = {
    successfulJobsHistoryLimit: 0,
    children: [["10:30", "Complete", { finalizers: ["trimtab.io/unrecorded-run"] }]],
  };
  expect(plan(options)).toMatchObject({ actions: [], status: { lastScheduleTime: at("10:30") } });
  expect(plan({ ...options, last: "10:30" }).actions.map(({ what }) => what)).toEqual([RELEASE, "delete Job"]);
  expect(subjectsOf(plan({ ...options, gone: true }), RELEASE)).toEqual([nameAt("10:30")]);
});

test("a namesake's child is not ours, but its time counts as run", () => {
  const ownerReferences = [
    { apiVersion: "apps.kruise.io/v1beta1", kind: "AdvancedCronJob", name: "web", uid: "earlier", controller: true },
  ];
  const { actions, status } = plan({ children: [["10:30", undefined, { ownerReferences }]] });
  expect([actions, status]).toEqual([[], { type: "Job", lastScheduleTime: at("10:30") }]);
});
