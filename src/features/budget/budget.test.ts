import { expect, test } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { budgetProblems } from "#api/budget/validate";
import { PODS } from "#kube/resource";
import { budgetOf } from "#workload/budget/coverage";
import { budgetReservation } from "#workload/budget/reservation";
import { contextOf, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { overlap } from "./admission.ts";
import { classifyUpdate } from "./guard.ts";
import { planBudget } from "./plan.ts";

const selector = { matchLabels: { app: "web" } };
const web = (name, rest) => podOf(name, { labels: selector.matchLabels, ...rest });
const pods = (length) => Array.from({ length }, (_, i) => web(`web-${i}`));
const budget = (spec, status, metadata) => ({ metadata: meta("web", metadata), spec: { selector, ...spec }, status });
const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();

function plan(object, cached, live = cached) {
  const answer = ({ path }) => ({ code: 200, body: live.find(({ metadata }) => path.endsWith(`/${metadata.name}`)) });
  const view = {
    ...viewOf(
      [
        [PODS, cached],
        [BUDGETS, [object]],
      ],
      answer,
    ),
    relist: () => NOW - 5000,
  };
  return planBudget(object, contextOf({ view }));
}

test.for([
  [{ maxUnavailable: "25%" }, 10, 10, 7, 3],
  [{ minAvailable: "25%" }, 10, 10, 3, 7],
  [{ maxUnavailable: "10%" }, 20, 40, 18, 22],
  [{ minAvailable: 12 }, 10, 10, 12, 0],
])(
  "%j of %i with %i ready needs %i and allows %i",
  ([spec, protectTotalReplicas, ready, desiredAvailable, unavailableAllowed]) => {
    expect(plan(budget({ ...spec, protectTotalReplicas }), pods(ready)).status).toMatchObject({
      desiredAvailable,
      unavailableAllowed,
    });
  },
);

test("an entry expires only once the cache is known to show its pod as the server has it", () => {
  const object = budget({ maxUnavailable: 1, protectTotalReplicas: 2 }, { disruptedPods: { "web-0": ago(20) } });
  const expired = plan(object, pods(2));
  expect([expired.status.unavailableAllowed, expired.effects[0].event.reason]).toEqual([1, "NotDeleted"]);
  expect(plan(object, pods(2), [web("web-0", { resourceVersion: "2" })]).status).toMatchObject({
    unavailableAllowed: 0,
    disruptedPods: { "web-0": ago(20) },
  });
});

const full = { observedGeneration: 1, totalReplicas: 2, desiredAvailable: 1, unavailableAllowed: 0 };
const rule = (object, pod, operation = "DELETE", gates = "") =>
  budgetReservation(object, { pod, operation }, "me").decide(object, contextOf({ gates }));

test("a pod rides on its own entry and renews it, but not on that of an earlier pod of its name", () => {
  const object = budget({ maxUnavailable: 1 }, { ...full, unavailablePods: { "web-0": ago(9) } });
  expect(rule(object, web("web-0")).status).toEqual({ ...full, disruptedPods: { "web-0": ago(0) } });
  expect(rule(object, web("web-0", { creationTimestamp: ago(3) })).refusal.code).toBe(403);
});

test.for([
  [{}, {}, "RESIZE", "", true],
  [{}, {}, "RESIZE", "InPlacePodVerticalScaling=true", false],
  [{ protectOperations: ["EVICT"] }, {}, "DELETE", "", false],
  [{}, { "kruise.io/pub-protect-operations": " EVICT, ,UPDATE" }, "DELETE", "", false],
  [{ ignoredPodSelector: selector }, {}, "DELETE", "", false],
])("with %j and %j, %s under gates '%s' is guarded: %s", ([spec, annotations, operation, gates, guarded]) => {
  expect(
    "refusal" in rule(budget({ maxUnavailable: 1, ...spec }, full, { annotations }), web("web-0"), operation, gates),
  ).toBe(guarded);
});

test("a pod's budget is a user's before a generated one, then the linked one, then the oldest", () => {
  const all = [
    budget({}, {}, { name: "generated", labels: { "policy.kruise.io/generated": "true" }, creationTimestamp: ago(99) }),
    budget({}, {}, { name: "newer", creationTimestamp: ago(1) }),
    budget({}, {}, { name: "older", creationTimestamp: ago(2) }),
  ];
  const chosen = (link) =>
    budgetOf(viewOf([[BUDGETS, all]]), web("web-0", { annotations: { "kruise.io/related-pub": link } })).metadata.name;
  expect(["newer", "generated", "deleted"].map(chosen)).toEqual(["newer", "older", "older"]);
});

const container = { name: "app", image: "web:v1", resources: { requests: { cpu: "1" } } };
const whole = (change, labels) => ({ metadata: { labels }, spec: { containers: [{ ...container, ...change }] } });
const bigger = { resources: { requests: { cpu: "2" } } };
const restarts = (resourceName) => ({ resizePolicy: [{ resourceName, restartPolicy: "RestartContainer" }] });

test.for([
  [undefined, whole(), whole({}, { a: "b" })],
  ["UPDATE", whole(), whole({}, { "unavailable-pod.kruise.io/x": "" })],
  ["UPDATE", whole(), whole({ ...bigger, image: "web:v2" })],
  ["RESIZE", whole(restarts("memory")), whole({ ...bigger, ...restarts("memory") })],
  ["UPDATE", whole(restarts("cpu")), whole({ ...bigger, ...restarts("cpu") })],
  ["UPDATE", whole(), whole({ resources: {} })],
])("update %# is %s", ([operation, old, next]) => {
  expect(classifyUpdate(old, next)).toBe(operation);
});

test.for([
  [{ matchLabels: { app: "db" } }, false],
  [{ matchLabels: { app: "web", tier: "1" } }, false],
  [{ matchExpressions: [{ key: "app", operator: "NotIn", values: ["db"] }] }, true],
  [{ matchExpressions: [{ key: "app", operator: "DoesNotExist" }] }, false],
])("app=web and %j conflict: %s", ([other, expected]) => {
  expect(overlap(selector, other)).toBe(expected);
});

test.for([
  [{}, "spec.maxUnavailable"],
  [{ maxUnavailable: 1, minAvailable: 1 }, "spec.minAvailable"],
  [{ maxUnavailable: "101%" }, "spec.maxUnavailable"],
  [{ minAvailable: 1, selector: {} }, "spec.selector"],
  [{ minAvailable: 1, selector: undefined, targetRef: { apiVersion: "v1", kind: "X" } }, "spec.targetRef.name"],
  [{ minAvailable: 1, protectTotalReplicas: 0 }, "spec.protectTotalReplicas"],
])("%j is refused at %s", ([spec, field]) => {
  expect(budgetProblems(budget(spec), undefined, "v1beta1").map((problem) => problem.field)).toEqual([field]);
});
