import { expect, test } from "vitest";
import { meta } from "../../test/support/unit/plans.ts";
import { VERB_KINDS } from "./kinds.ts";
import { updateStatus } from "./status.ts";

const counts = (replicas, updatedReplicas, availableReplicas) => ({ replicas, updatedReplicas, availableReplicas });
const condition = (type, reason) => ({ conditions: [{ type, status: "True", reason }] });
const ON_DELETE = { updateStrategy: { type: "OnDelete" } };

test.for([
  ["Deployment", "before its controller has looked", {}, { ...counts(3, 3, 3), observedGeneration: 0 }, "running"],
  ["Deployment", "with an old pod left", {}, counts(4, 3, 4), "running"],
  ["Deployment", "with a new pod unavailable", {}, counts(3, 3, 2), "running"],
  ["Deployment", "paused with nothing to do", { paused: true }, counts(3, 3, 3), "succeeded"],
  [
    "Deployment",
    "past its deadline",
    {},
    { ...counts(4, 1, 3), ...condition("Progressing", "ProgressDeadlineExceeded") },
    "failed",
  ],
  [
    "StatefulSet",
    "at its partition",
    { updateStrategy: { rollingUpdate: { partition: 2 } } },
    counts(3, 1, 3),
    "succeeded",
  ],
  [
    "StatefulSet",
    "on a server that counts only ready pods",
    {},
    { replicas: 3, updatedReplicas: 3, readyReplicas: 3 },
    "succeeded",
  ],
  ["StatefulSet", "with old pods under OnDelete", ON_DELETE, counts(3, 1, 3), "failed"],
  ["StatefulSet", "with none under OnDelete", ON_DELETE, counts(3, 3, 3), "succeeded"],
  ["CloneSet", "held by a BatchRelease", {}, condition("Ready", "Held"), "running"],
  ["CloneSet", "stalled", {}, condition("Stalled", "ProgressDeadlineExceeded"), "failed"],
])("a %s %s", ([title, , spec, status, outcome]) => {
  const workload = {
    metadata: meta("web"),
    spec: { replicas: 3, ...spec },
    status: { observedGeneration: 1, ...status },
  };
  const type = VERB_KINDS.find((each) => each.title === title);
  expect(updateStatus({ type, name: "web" }, workload).outcome).toBe(outcome);
});
