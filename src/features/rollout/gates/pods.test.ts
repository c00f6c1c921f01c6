import { expect, test } from "vitest";
import { BARRIER_VARIABLE } from "#api/keys";
import { slimPod } from "#workload/pod/pod";
import { meta } from "../../../../test/support/unit/plans.ts";
import { allContainers, downSince, isBehind } from "./pods.ts";

test.for([0, 1])("a native sidecar with %i restarts is tracked once, so its update is no crash", (restartCount) => {
  const state = { revision: "web-2", lastContainerStatuses: { proxy: { imageID: "old" } } };
  const pod = slimPod({
    metadata: meta("web", { annotations: { "apps.kruise.io/inplace-update-state": JSON.stringify(state) } }),
    spec: { containers: [], initContainers: [{ name: "proxy", image: "proxy:v2", restartPolicy: "Always" }] },
    status: { initContainerStatuses: [{ name: "proxy", image: "proxy:v1", imageID: "old", restartCount }] },
  });
  expect(allContainers(pod).map(({ name }) => [name, isBehind(pod, name)])).toEqual([["proxy", true]]);
});

const [SCHEDULED, STARTED] = ["2026-01-01T00:00:00Z", "2026-01-01T00:15:00Z"];
const barrier = { name: BARRIER_VARIABLE, valueFrom: { configMapKeyRef: { name: "web-barrier", key: "p_-1" } } };

test.for([
  ["its turn, if that came while no manager watched", [barrier], 0, STARTED],
  ["its turn, though only a readiness gate is still missing", [barrier], 0, STARTED, true],
  ["the first look, if it has restarted since", [barrier], 1, SCHEDULED],
  ["the first look, if it had no turn to wait for", [], 0, SCHEDULED],
])("an unready pod's container counts from %s", ([, env, restartCount, expected, ready = false]) => {
  const pod = slimPod({
    metadata: meta("web"),
    spec: { containers: [{ name: "app", image: "app:v2", env }] },
    status: {
      conditions: [{ type: "Ready", status: "False", lastTransitionTime: SCHEDULED }],
      containerStatuses: [{ name: "app", ready, restartCount, state: { running: { startedAt: STARTED } } }],
    },
  });
  expect(downSince(pod, SCHEDULED, Date.parse(STARTED) + 5000)).toBe(expected);
});
