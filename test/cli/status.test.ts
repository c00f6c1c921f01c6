import { expect } from "vitest";
import { clusterTest, eventually } from "../support/cluster.ts";
import { running, setImage, statusReaches } from "../support/kinds/cloneset.ts";
import { start, succeeds, TRIMTAB, trimtab } from "../support/run.ts";

const test = clusterTest.concurrent;
const flags = (ns) => [`--kubeconfig=${ns.layout.kubeconfig}`, `-n=${ns.name}`];

test("status shows pods by revision, zone and state", async ({ ns }) => {
  const [pod] = await running(ns, { rolling: { partition: 2 } });
  await setImage(ns, "web:v2");
  await statusReaches(ns, { updatedAvailableReplicas: 1, availableReplicas: 3 });
  const output = await succeeds(trimtab(["status", "clone", "web", "--context=trimtab-sandbox", ...flags(ns)]));
  expect(output).toContain("1/3 updated and available\nHolding at the partition: 2 on old revisions.");
  expect(output).toMatch(/update +1 +web:v2 +1 in zone-.\n\w+ +current +2 +web:v1/);
  expect(output).toMatch(
    new RegExp(`${pod.metadata.name} +\\w+ +Available +zone-. +${pod.spec.nodeName} +${pod.status.podIP}`),
  );
});

test("status --watch follows a rollout until it is interrupted", async ({ ns }) => {
  await running(ns);
  const watch = start(process.execPath, [TRIMTAB, "status", "cloneset/web", "--watch", ...flags(ns)]);
  await eventually(() => expect(watch.output.stdout).toContain("Every pod is up to date"));
  await setImage(ns, "web:missing");
  await eventually(() => expect(watch.output.stdout).toMatch(/Pod web-\w+ is in ImagePullBackOff/));
  watch.child.kill("SIGINT");
  expect((await watch.ended).code).toBe(0);
});

test("each mistake gets one clear line", async ({ ns }) => {
  const cases = [
    [["cloneset/none", ...flags(ns)], `CloneSet "none" not found in namespace "${ns.name}"`],
    [["teapot/web", ...flags(ns)], '"teapot" is not one of: cloneset'],
    [["web", ...flags(ns)], "name one object as KIND/NAME"],
    [["cloneset/web", "--context=other", ...flags(ns)], 'no context named "other"'],
    [["cloneset/web"], "KUBECONFIG names no file that exists"],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await trimtab(["status", ...args]);
    expect([code, stderr.trim().split("\n")]).toEqual([1, [expect.stringContaining(message)]]);
  }
});
