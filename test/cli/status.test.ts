import { expect } from "vitest";
import { ROLLOUTS } from "#api/rollout/schema";
import { DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";
import { clusterTest, eventually } from "../support/cluster.ts";
import { running, setImage, statusReaches } from "../support/kinds/cloneset.ts";
import { deployment, readyPods } from "../support/kinds/protection.ts";
import { rollout } from "../support/kinds/rollout.ts";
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

test("status and why take native workloads, and rollout approve takes several names", async ({ ns }) => {
  const run = (...args) => trimtab([...args, ...flags(ns)]);
  const names = ["a", "b"];
  await ns.create(STATEFUL_SETS, { metadata: { name: "db" }, spec: deployment({ name: "db", replicas: 1 }).spec });
  for (const name of names) {
    await ns.create(DEPLOYMENTS, deployment({ name }));
    const { spec } = rollout([1, "100%"]);
    await ns.create(ROLLOUTS, { metadata: { name }, spec: { ...spec, workloadRef: { ...spec.workloadRef, name } } });
  }
  const allHave = (status) =>
    eventually(async () => expect(await ns.list(ROLLOUTS)).toMatchObject([{ status }, { status }]));
  await readyPods(ns, 5, "app");
  await allHave({ phase: "Healthy" });
  await eventually(async () =>
    expect((await run("status", "statefulset/db")).stdout).toContain("1/1 updated and available\nEvery pod is up"),
  );
  expect(await succeeds(run("why", "statefulset/db"))).toContain("/db is not waiting for anything");
  for (const name of names) await ns.kubectl(["set", "image", `deployment/${name}`, "app=web:v2"]);
  await allHave({ canaryStatus: { currentStepState: "StepPaused" } });
  expect(await succeeds(run("status", "deploy/a"))).toMatch(/^Deployment .*Rollout a[^]*Waiting for approval/);
  const { code, stderr } = await run("rollout", "approve", "a", "none", "b");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: none: [^\n]*not found[^\n]*\n$/)]);
  await allHave({ canaryStatus: { currentStepIndex: 2 } });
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
