import fc from "fast-check";
import { expect, test } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { timestamp } from "#kube/objects";
import { controllerReference, PODS, REVISIONS } from "#kube/resource";
import { DELETE_POD } from "#workload/lifecycle/pod-actions";
import { revisionData } from "#workload/revisions/revisions";
import { contextOf, heldForOnePod, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { planCloneSet } from "./plan.ts";
import { policyOf } from "./policy.ts";

const template = (image) => ({ metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "app", image }] } });

/** Pods are words: `o` old, `n` new or `s` superseded, then `!` unready, `*` marked for deletion, `~` ready just now, `^` preparing to update, `%` updating. */
function plan(pods, { replicas, gates, spec, status, marks, budgets = [], failures = [], ...rollingUpdate }) {
  const set = {
    metadata: meta("web", marks),
    spec: {
      replicas,
      selector: { matchLabels: { app: "web" } },
      template: template("web:v2"),
      updateStrategy: { rollingUpdate: { podUpdatePolicy: "InPlaceIfPossible", ...rollingUpdate } },
      ...spec,
    },
    status: { currentRevision: "web-o", updateRevision: "web-n", ...status },
  };
  const ownerReferences = [controllerReference(CLONESETS, set)];
  const revisions = ["o", "n"].map((hash, i) => ({
    metadata: meta(`web-${hash}`, { labels: { app: "web" }, ownerReferences }),
    revision: i + 1,
    data: revisionData(template(`web:v${i + 1}`)),
  }));
  const objects = pods
    .split(" ")
    .filter(Boolean)
    .map((word, i) => {
      const labels = {
        app: "web",
        "controller-revision-hash": word[0],
        "pod-template-hash": word[0],
        ...(word.includes("*") && { "apps.kruise.io/specified-delete": "true" }),
        ...(word.includes("^") && { "lifecycle.apps.kruise.io/state": "PreparingUpdate" }),
        ...(word.includes("%") && { "lifecycle.apps.kruise.io/state": "Updating" }),
      };
      return podOf(`${word}/${i}`, {
        labels,
        ownerReferences,
        ready: !word.includes("!"),
        ...(word.includes("~") && { since: timestamp(NOW - 1000) }),
      });
    });
  return planCloneSet(
    set,
    contextOf({
      gates,
      failures,
      view: viewOf([
        [PODS, objects],
        [REVISIONS, revisions],
        [BUDGETS, budgets],
        [ROLLOUTS, [{ metadata: meta("web") }]],
      ]),
    }),
  );
}

function summary({ actions }) {
  const verbs = {
    "create pod": "create",
    "delete pod": "delete",
    "start an in-place update of pod": "update",
    "request the recreation of pod": "mark",
  };
  return actions
    .map(
      ({ what, subject, writes }) =>
        `${verbs[what] ?? what} ${what === "create pod" ? writes[0].object.metadata.labels["pod-template-hash"] : subject.split("/")[0]}`,
    )
    .join(", ");
}

const times = (count, word, separator = " ") => Array(count).fill(word).join(separator);
const each = (count, action) => times(count, action, ", ");
const RECREATE = { replicas: 10, maxUnavailable: "25%", podUpdatePolicy: "ReCreate" };
const SURGE = { ...RECREATE, maxSurge: "25%" };
const ZERO = { replicas: 5, maxUnavailable: 0, maxSurge: 2 };
const SPENT_BUDGET = {
  metadata: meta("web"),
  spec: { selector: { matchLabels: { app: "web" } }, maxUnavailable: 1 },
  status: { observedGeneration: 1, totalReplicas: 10, desiredAvailable: 9, unavailableAllowed: 0 },
};

test.for([
  ["without surge 25% rounds up", times(10, "o"), RECREATE, each(3, "mark o")],
  ["marked pods are deleted", `o* o* o* ${times(7, "o")}`, RECREATE, each(3, "delete o*")],
  ["nothing more goes while replacements start", `n! n! n! ${times(7, "o")}`, RECREATE, ""],
  ["surge comes first", times(10, "o"), SURGE, each(3, "create n")],
  ["with surge 25% rounds down", `${times(10, "o")} n! n! n!`, SURGE, each(2, "mark o")],
  ["ready surge pods widen the budget", `${times(8, "o")} ${times(5, "n")}`, SURGE, each(5, "mark o")],
  ["surge ends by deleting old pods", `o o o ${times(10, "n")}`, SURGE, each(3, "delete o")],
  ["a budget of 0 waits for the surge", "o o o o o n! n!", ZERO, ""],
  ["and then spends it", "o o o o o n n", ZERO, each(2, "update o")],
  ["the last pod is updated beside the surge", "o o o n n n n", ZERO, "update o"],
  ["which then ends", "o o n n n n n", ZERO, each(2, "delete o")],
  ["a larger maxSurge adds pods at once", "o o o o n! n!", { ...ZERO, replicas: 4, maxSurge: 4 }, each(2, "create n")],
  ["as a percentage too", "o o o o n! n!", { ...ZERO, replicas: 4, maxSurge: "75%" }, "create n"],
  ["and late in an update", `o o o o ${times(8, "n!")}`, { ...ZERO, replicas: 10, maxSurge: 4 }, each(2, "create n")],
  ["but none beyond the replicas", "o o o o n! n!", { ...ZERO, replicas: 4, maxSurge: 9 }, each(2, "create n")],
  ["or the partition", "o o o o n! n!", { ...ZERO, replicas: 4, maxSurge: 4, partition: 1 }, "create n"],
  [
    "and old ones in a rollback",
    "n n n n o! o!",
    { ...ZERO, replicas: 4, maxSurge: 4, partition: 4, gates: "CloneSetPartitionRollback=true" },
    each(2, "create o"),
  ],
  ["a 99% partition still updates one", "o o o o", { replicas: 4, partition: "99%" }, "update o"],
  [
    "scale-out fills the partition first",
    "o o o n n",
    { replicas: 8, partition: "50%" },
    "create o, create n, create n",
  ],
  [
    "scale-in follows the partition",
    "o o o o n n n n",
    { replicas: 5, partition: 2, maxUnavailable: 1 },
    "delete o, delete o, delete n",
  ],
  [
    "broken old pods are updated with the budget spent",
    "o! o! o! o o",
    { replicas: 5, maxUnavailable: 2 },
    each(2, "update o!"),
  ],
  ["a pod in mid-update is taken first", "o o% o", { replicas: 3, maxUnavailable: 1 }, "update o%"],
  ["a broken new revision halts the rollout", "n! n! o! o o", { replicas: 5, maxUnavailable: 2 }, ""],
  [
    "a healthy marked pod gets a surge pod first",
    "n! n* n n n",
    { replicas: 5, maxUnavailable: 1, maxSurge: 1 },
    "create n",
  ],
  ["a marked pod that is down just goes", "n!* n n n n", { replicas: 5, maxUnavailable: 1, maxSurge: 1 }, "delete n!*"],
  [
    "a marked pod that is down still uses up the budget",
    "n!* n* n n n",
    { replicas: 5, maxUnavailable: 1 },
    "delete n!*",
  ],
  [
    "a marked pod that waits for budget does not block repairs",
    "o* o! o! n n",
    { replicas: 3, maxUnavailable: 0, maxSurge: 1 },
    "update o!",
  ],
  [
    "a deletion that a PodUnavailableBudget holds does not block the repair that would free it",
    `o* o! ${times(8, "o")}`,
    { ...RECREATE, budgets: [SPENT_BUDGET] },
    "mark o!",
  ],
  [
    "nor does a deletion that the server refuses",
    `o* o! ${times(8, "o")}`,
    {
      ...RECREATE,
      failures: [{ type: DELETE_POD, what: "delete pod", subject: "o*/0", message: "no", refused: true }],
    },
    "delete o*, mark o!",
  ],
  [
    "a limited scale-out goes in steps",
    "n n",
    { replicas: 10, spec: { scaleStrategy: { maxUnavailable: "25%" } } },
    each(3, "create n"),
  ],
  ["raising the partition reverts nothing", "o o n n n", { replicas: 5, partition: 4, maxUnavailable: 1 }, ""],
  [
    "unless the rollback gate is on",
    "o o n n n",
    { replicas: 5, partition: 4, maxUnavailable: 1, gates: "CloneSetPartitionRollback=true" },
    "update n",
  ],
  [
    "pods inside minReadySeconds do not stall scale-in",
    "n~ n~",
    { replicas: 0, spec: { minReadySeconds: 60 } },
    each(2, "delete n~"),
  ],
  ["pausing does not lift a budget of 0", "n* n n n n", { ...ZERO, paused: true }, ""],
  [
    "OnDelete can delete a marked pod of a small set",
    "n* n",
    { replicas: 2, spec: { updateStrategy: { type: "OnDelete" } } },
    "delete n*",
  ],
  [
    "pods that would not match the selector are not created",
    "",
    {
      replicas: 2,
      spec: {
        selector: {
          matchLabels: { app: "web" },
          matchExpressions: [{ key: "pod-template-hash", operator: "DoesNotExist" }],
        },
      },
    },
    "",
  ],
])("%s", ([, pods, options, expected]) => expect(summary(plan(pods, options))).toBe(expected));

test("no plan takes availability below the budget or creates beyond the surge", () => {
  const words = fc.array(fc.constantFrom("o", "n", "o!", "n!", "o*", "n*", "o!*"), { maxLength: 12 });
  const options = fc.record({
    replicas: fc.nat(10),
    partition: fc.nat(10),
    maxUnavailable: fc.integer({ min: 1, max: 4 }),
    maxSurge: fc.nat(3),
    podUpdatePolicy: fc.constantFrom("ReCreate", "InPlaceIfPossible"),
    gates: fc.constantFrom("", "CloneSetPartitionRollback=true"),
  });
  const property = fc.property(words, options, (pods, policy) => {
    const { actions } = plan(pods.join(" "), policy);
    const created = actions.filter(({ what }) => what === "create pod").length;
    const taken = actions.filter(({ what, subject }) => what !== "create pod" && !subject.includes("!")).length;
    const available = pods.filter((word) => !word.includes("!")).length;
    expect(available - taken).toBeGreaterThanOrEqual(Math.min(available, policy.replicas - policy.maxUnavailable));
    expect(pods.length + created).toBeLessThanOrEqual(Math.max(pods.length, policy.replicas + policy.maxSurge));
  });
  fc.assert(property, { seed: 1, numRuns: 1500 });
});

test.for([
  ["99%", 4, 3],
  ["99%", 1, 1],
  ["100%", 4, 4],
  ["150%", 4, 4],
  ["12.5%", 16, 2],
  [9, 4, 4],
  ["nonsense", 4, 4],
])("a partition of %s out of %i is %i", ([partition, replicas, expected]) => {
  expect(
    policyOf({ metadata: {}, spec: { replicas, updateStrategy: { rollingUpdate: { partition } } } }).partition,
  ).toBe(expected);
});

test("the plan wakes exactly when a pod becomes available", () => {
  expect(plan("n~", { replicas: 1, spec: { minReadySeconds: 60 } }).wakeAt).toBe(NOW + 59_000);
});

test.for([
  ["CloneSetAvailable", "web-n", "CloneSetUpdated"],
  ["CloneSetUpdated", "web-n", "ProgressDeadlineExceeded"],
  ["ProgressDeadlineExceeded", "web-n", "ProgressDeadlineExceeded"],
  ["ProgressDeadlineExceeded", "web-earlier", "CloneSetUpdated"],
])("an hour after %s for %s, an unfinished rollout is %s", ([reason, updateRevision, expected]) => {
  const conditions = [{ type: "Progressing", status: "True", reason, lastUpdateTime: timestamp(NOW - 3_600_000) }];
  const { status } = plan("n!", {
    replicas: 1,
    spec: { progressDeadlineSeconds: 60 },
    status: { updateRevision, conditions },
  });
  expect(status.conditions[0]).toMatchObject({ type: "Progressing", reason: expected });
});

test("a template with no container is never recorded", () => {
  const { actions, waits } = plan("o", {
    replicas: 1,
    spec: { template: { ...template(), spec: { containers: [] } } },
  });
  expect([actions, waits]).toMatchObject([undefined, [{ reason: { name: "InvalidSpec" } }]]);
});

test.for([
  ["o o^", 3, 2, "create o"],
  ["o^", 3, 2, "create o, create o"],
  ["o o! o^", 3, 2, ""],
  ["o^ o^ n", 5, "40%", "create o, create o"],
] as const)("of the pods %j, those at the hook keep their place", ([pods, replicas, partition, expected]) => {
  const spec = { lifecycle: { inPlaceUpdate: { labelsHandler: { app: "web" } } } };
  const result = plan(pods, { replicas, partition, spec, gates: "PreparingUpdateAsUpdate=true" });
  expect(summary(result)).toBe(expected);
});

test("a pod at the hook is released once the partition has no room for it", () => {
  const spec = { lifecycle: { inPlaceUpdate: { labelsHandler: { app: "web" } } } };
  expect(summary(plan("o o^ n", { replicas: 3, partition: 2, spec }))).toBe("settle pod o^");
});

test("with maxUnavailable 0, a pod that a hook held is updated after the surge has gone", () => {
  const options = { replicas: 3, maxUnavailable: 0, maxSurge: 1, gates: "PreparingUpdateAsUpdate=true" };
  expect(summary(plan("n n o!^", options))).toBe("update o!^");
});

test.for([
  ["o s n", "delete s"],
  ["s o n", "delete s"],
  ["o! s n", "delete o!"],
])("in a release, the surge of %s spares the stable pods, which a Service may be pinned to", ([pods, expected]) => {
  const marks = heldForOnePod();
  expect(summary(plan(pods, { replicas: 2, partition: 1, maxUnavailable: 0, maxSurge: 1, marks }))).toBe(expected);
});
