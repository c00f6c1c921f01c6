import { expect, test } from "vitest";
import { contextOf, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { SPREAD_WEBHOOKS } from "./admission.ts";

const template = { metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "app", image: "web:v1" }] } };
const target = { metadata: meta("web"), spec: { selector: { matchLabels: { app: "web" } }, template } };

function review({ patch, ...spec }) {
  const targetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
  const object = {
    metadata: meta("web"),
    spec: { targetRef, subsets: [{ name: "a", patch }, { name: "b" }], ...spec },
  };
  const view = viewOf([], ({ path }) => ({ code: 200, body: path.includes("deployments") ? target : { items: [] } }));
  return SPREAD_WEBHOOKS[0].review({ resource: { version: "v1beta1" }, object }, contextOf({ view }));
}

test.for([
  [false, [expect.stringContaining("adaptive.disableSimulationSchedule: has no effect")]],
  [true, []],
  [undefined, []],
])("disableSimulationSchedule: %s", ([disableSimulationSchedule, warnings]) => {
  const adaptive = { rescheduleCriticalSeconds: 30, disableSimulationSchedule };
  expect(review({ scheduleStrategy: { type: "Adaptive", adaptive } })).toEqual({ warnings });
});

test("a patch may add labels, but not take a pod out of the target's selector", () => {
  const refusal = (labels) => review({ patch: { metadata: { labels } } }).refusal?.message;
  expect(refusal({ app: "web", zone: "a" })).toBeUndefined();
  expect(refusal({ app: "web-a" })).toContain("spec.subsets[0].patch: Forbidden");
  expect(refusal({ app: null })).toContain("spec.subsets[0].patch: Forbidden");
});
