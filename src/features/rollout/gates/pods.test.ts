import { expect, test } from "vitest";
import { slimPod } from "#workload/pod/pod";
import { meta } from "../../../../test/support/unit/plans.ts";
import { allContainers, isBehind } from "./pods.ts";

test.for([0, 1])("a native sidecar with %i restarts is tracked once, so its update is no crash", (restartCount) => {
  const state = { revision: "web-2", lastContainerStatuses: { proxy: { imageID: "old" } } };
  const pod = slimPod({
    metadata: meta("web", { annotations: { "apps.kruise.io/inplace-update-state": JSON.stringify(state) } }),
    spec: { containers: [], initContainers: [{ name: "proxy", image: "proxy:v2", restartPolicy: "Always" }] },
    status: { initContainerStatuses: [{ name: "proxy", image: "proxy:v1", imageID: "old", restartCount }] },
  });
  expect(allContainers(pod).map(({ name }) => [name, isBehind(pod, name)])).toEqual([["proxy", true]]);
});
