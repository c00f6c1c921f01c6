import { expect } from "vitest";
import { BROADCAST_JOBS } from "#api/broadcast-job/schema";
import { ADVANCED_DAEMON_SETS as SETS } from "#api/daemonset/schema";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { EVENTS } from "#kube/resource";
import { eventually, uids } from "../support/cluster.ts";
import { broadcastJob, daemonSet, handle } from "../support/kinds/advanced.ts";
import { publishImage } from "./support/images.ts";
import { exec, nodesTest as test } from "./support/nodes.ts";

const ON_BOTH = { updatedNumberScheduled: 2, numberAvailable: 2 };

test("a DaemonSet's new image is on each node before its pod is updated", async ({ ns }) => {
  const image = `ahead:${ns.name}`;
  await publishImage(image);
  const metadata = { annotations: { "apps.kruise.io/image-predownload-parallelism": "2" } };
  await ns.create(SETS, daemonSet({ metadata, rolling: { rollingUpdateType: "InPlaceIfPossible", partition: 2 } }));
  const set = handle(ns, SETS);
  await set.reaches(ON_BOTH);
  const before = await ns.pods();
  await set.image(image);
  await eventually(async () =>
    expect(await ns.list(IMAGE_PULL_JOBS)).toMatchObject([
      { spec: { image, parallelism: 2 }, status: { succeeded: 2 } },
    ]),
  );
  await set.roll({ partition: 0 });
  await set.reaches(ON_BOTH);
  const after = await ns.pods();
  expect(uids(after)).toEqual(uids(before));
  for (const pod of after) expect(await exec(ns, pod, "echo $IMAGE")).toBe(`${image}\n`);
  await eventually(async () => {
    const pulls = (await ns.list(EVENTS)).filter(
      ({ reason, message }) => reason.startsWith("Pull") && message.includes(image),
    );
    expect(pulls.map(({ message }) => message.includes("already present"))).toEqual([true, true]);
    expect(await ns.list(IMAGE_PULL_JOBS)).toEqual([]);
  });
});

test("a BroadcastJob runs to completion, and runs a node again whose pod was deleted in mid-run", async ({ ns }) => {
  const container = { command: ["sh", "-c", "trap 'exit 1' TERM; until [ -e /tmp/go ]; do sleep 0.2; done"] };
  await ns.create(BROADCAST_JOBS, broadcastJob({ container }));
  const running = () =>
    eventually(async () => {
      const pods = await ns.pods();
      expect(pods.map(({ status }) => status.phase)).toEqual(["Running", "Running"]);
      return pods;
    });
  const [first] = await running();
  await ns.kubectl(["delete", "pod", first.metadata.name]);
  // The container may end before the command has reported.
  for (const { metadata } of await running()) await ns.tryKubectl(["exec", metadata.name, "--", "touch", "/tmp/go"]);
  await handle(ns, BROADCAST_JOBS).reaches({ phase: "completed", desired: 2, succeeded: 2, failed: 0 });
});
