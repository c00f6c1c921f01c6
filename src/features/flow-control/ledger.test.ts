import fc from "fast-check";
import { expect, test } from "vitest";
import { flowControlProblems } from "#api/flow-control/kind";
import { PODS } from "#kube/resource";
import { contextOf, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { deletionReservation } from "./guard.ts";
import { planFlowControl } from "./plan.ts";

const rulesOf = (...pairs) => ({ limitRules: pairs.map(([interval, limit]) => ({ interval, limit })) });
const control = (...pairs) => ({ metadata: meta("brake"), spec: rulesOf(...pairs) });
const ask = (object, name, now) => deletionReservation("brake", { metadata: meta(name) }).decide(object, { now });
const after = (object, names, now) =>
  names.reduce((held, name) => ({ ...held, status: ask(held, name, now).status }), object);
const used = ({ rules }) => rules.map((rule) => rule.used);

test("no window holds more than its limit, and room returns at most one bucket late", () => {
  const gaps = fc.array(fc.oneof(fc.nat(2000), fc.nat(200_000)), { minLength: 20, maxLength: 60 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 6 }), gaps, (seconds, limit, steps) => {
      let object = control([`${seconds}s`, limit]);
      let now = NOW;
      const admitted = [];
      for (const [i, step] of steps.entries()) {
        now += step;
        const within = (span) => admitted.filter((time) => time >= now - span * 1000).length;
        const { status } = ask(object, `pod-${i}`, now);
        expect(status ? within(seconds) < limit : within(seconds + Math.ceil(seconds / 60)) >= limit).toBe(true);
        if (status) admitted.push(now);
        object = { ...object, status: status ?? object.status };
      }
    }),
    { seed: 1 },
  );
});

test("a repeat holds one charge even when tripped, and takes it out of the first request's reach", () => {
  const first = ask(control(["10m", 1]), "a", NOW);
  const charged = { ...control(["10m", 1]), status: first.status };
  expect(used(first.undo(charged))).toEqual([0]);
  expect(ask(charged, "b", NOW + 605_000).refusal).toMatchObject({ code: 429, details: { retryAfterSeconds: 5 } });
  const repeated = after(charged, ["a"], NOW);
  expect([used(repeated.status), first.undo(repeated)]).toEqual([[1], undefined]);
});

test("a replica whose clock is behind charges at the last charge's time", () => {
  expect(ask(after(control(["1m", 5]), ["a"], NOW), "b", NOW - 50_000).status.rules[0].buckets).toEqual([
    { end: "2026-01-01T12:00:01Z", count: 2 },
  ]);
});

test("a new interval inherits the history of the shortest rule that is at least as long", () => {
  const old = after(after(control(["1m", 9], ["1h", 9]), ["a", "b"], NOW), ["c"], NOW + 300_000);
  const { status } = ask({ ...old, spec: rulesOf(["30s", 9], ["10m", 9], ["24h", 9]) }, "d", NOW + 301_000);
  expect([used(status), Object.keys(status.pending)]).toEqual([[2, 4, 4], ["uid-d"]]);
});

test("after 90 s a charge is refunded only if the server shows the same pod alive", () => {
  const object = after(control(["1h", 3]), ["alive", "gone", "replaced"], NOW);
  const live = { alive: podOf("alive"), replaced: podOf("replaced", { uid: "another" }) };
  const answer = ({ path }) =>
    live[path.split("/").at(-1)] ? { code: 200, body: live[path.split("/").at(-1)] } : { code: 404 };
  const view = viewOf([[PODS, ["alive", "gone", "replaced"].map((name) => podOf(name))]], answer);
  const early = planFlowControl(object, contextOf({ view, now: NOW + 89_000 }));
  expect([used(early.status), early.status.conditions[0].status, early.wakeAt]).toEqual([[3], "True", NOW + 90_000]);
  const { status } = planFlowControl(object, contextOf({ view, now: NOW + 90_000 }));
  expect([used(status), status.pending, status.conditions[0].status]).toEqual([[2], undefined, "False"]);
});

test("the status stays under 48 KiB with every bucket of eight rules in use", () => {
  let object = control(...[161, 162, 163, 164, 165, 166, 167, 168].map((hours) => [`${hours}h`, 2_000_000_000]));
  for (let i = 0; i < 260; i++) object = after(object, [String(i).padStart(32, "0")], NOW + i * 3_600_000);
  expect(Math.max(...object.status.rules.map(({ buckets }) => buckets.length))).toBeLessThanOrEqual(61);
  expect(Object.keys(object.status.pending)).toHaveLength(256);
  expect(JSON.stringify(object.status).length).toBeLessThan(48 * 1024);
});

test.for([
  [rulesOf(), "spec.limitRules"],
  [rulesOf(["1500ms", 1]), "spec.limitRules[0].interval"],
  [rulesOf(["169h", 1]), "spec.limitRules[0].interval"],
  [rulesOf(["60s", 1], ["1m", 2]), "spec.limitRules[1]"],
  [{ ...rulesOf(["1h30m", 0]), whiteListSelector: {} }, "spec.whiteListSelector"],
])("%j is refused at %s", ([spec, field]) => {
  expect(flowControlProblems(spec).map((problem) => problem.field)).toEqual([field]);
});
