import { describe, expect } from "vitest";
import { parse } from "yaml";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { DEPLOYMENTS, resource } from "#kube/resource";
import { eventually, fewestReady, imageOf, isReady, clusterTest as test } from "../support/cluster.ts";
import { cloneSet } from "../support/kinds/cloneset.ts";
import { budget, deployment, HELD, open, readyPods, target } from "../support/kinds/protection.ts";
import { deploy, pausedAt, staged } from "../support/kinds/rollout.ts";
import { run, succeeds, TRIMTAB } from "../support/run.ts";
import { attempt, begin, fails, runningWorkload, SLOW, verb } from "../support/verbs.ts";

const [ONWARD, BACK] = ["migrate deployment/web --to cloneset", "migrate cloneset/web --to deployment"];
const AUTOSCALERS = resource("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers");

const sizes = (ns) => Promise.all([DEPLOYMENTS, CLONESETS].map(async (of) => (await ns.get(of, "web"))?.spec.replicas));
const owners = async (ns) => (await ns.pods()).map(({ metadata }) => metadata.ownerReferences[0].kind);
const mostPods = (states) =>
  Math.max(...states.map((pods) => pods.filter(({ metadata }) => !metadata.deletionTimestamp).length));

/** Stops a migration of three pods when one has moved, and the CloneSet's second is not ready. */
async function interrupted(ns) {
  await ns.create(DEPLOYMENTS, deployment({ replicas: 3, pod: HELD }));
  await readyPods(ns, 3);
  const pods = await ns.record();
  const migration = begin(ns, ONWARD);
  await eventually(async () =>
    open(
      ns,
      (await ns.pods()).find((pod) => !isReady(pod)),
    ),
  );
  await eventually(async () => expect(await sizes(ns)).toEqual([2, 2]));
  migration.child.kill("SIGINT");
  expect(await migration.ended).toMatchObject({
    code: 130,
    stdout: "",
    stderr: expect.stringContaining(BACK.slice(0, 20)),
  });
  return pods;
}

/** Runs a command while pods become ready as they appear. */
async function withPodsOpening(ns, line) {
  const running = begin(ns, line);
  await eventually(async () => {
    await Promise.all((await ns.pods()).filter((pod) => !isReady(pod)).map((pod) => open(ns, pod)));
    expect(running.child.exitCode).not.toBeNull();
  });
  return succeeds(running.ended);
}

describe.concurrent("migrate", () => {
  test("a Deployment becomes a CloneSet and comes back, and ready pods never dip", async ({ ns }) => {
    await runningWorkload(ns, "Deployment", { replicas: 4, maxSurge: 2, container: SLOW });
    const labels = { team: "shop", "app.kubernetes.io/instance": "argo-app" };
    await ns.patch(DEPLOYMENTS, "web", { metadata: { labels } });
    await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 2 }));
    const pods = await ns.record();
    const { code, stdout, stderr } = await attempt(ns, ONWARD);
    expect([code, await sizes(ns), await owners(ns)], stderr).toEqual([0, [0, 4], Array(4).fill("CloneSet")]);
    expect(stderr).toContain("PodUnavailableBudget web names Deployment web");
    expect(stderr).toContain("Deployment web: 0 of 0 available. CloneSet web: 4 of 4 available.");
    expect(parse(stdout).metadata).toEqual({ name: "web", namespace: ns.name, labels: { team: "shop" } });
    const { generation } = (await ns.get(CLONESETS, "web")).metadata;
    await ns.kubectl(["apply", "-f", "-"], stdout);
    expect((await ns.get(CLONESETS, "web")).metadata.generation).toBe(generation);
    expect(await verb(ns, ONWARD)).toBe(stdout);
    const onward = await pods();
    expect(fewestReady(onward)).toBe(4);
    expect(mostPods(onward)).toBeLessThanOrEqual(6);

    await verb(ns, "set image cloneset/web app=web:v2");
    await verb(ns, "rollout status cloneset/web");
    const returning = await ns.record();
    expect(parse(await verb(ns, BACK))).toMatchObject({ kind: "Deployment", spec: { replicas: 4 } });
    expect([await sizes(ns), await owners(ns)]).toEqual([[4, 0], Array(4).fill("ReplicaSet")]);
    expect((await ns.pods()).map(imageOf)).toEqual(Array(4).fill("web:v2"));
    expect(fewestReady(await returning())).toBe(4);
  });

  test("an interrupted migration goes on where it was, with no pod too many", async ({ ns }) => {
    const pods = await interrupted(ns);
    await withPodsOpening(ns, ONWARD);
    expect([await sizes(ns), await owners(ns)]).toEqual([[0, 3], Array(3).fill("CloneSet")]);
    expect([fewestReady(await pods()), mostPods(await pods())]).toEqual([3, 4]);
  });

  test("an interrupted migration goes back", async ({ ns }) => {
    const pods = await interrupted(ns);
    await withPodsOpening(ns, BACK);
    expect([await sizes(ns), await owners(ns)]).toEqual([[3, 0], Array(3).fill("ReplicaSet")]);
    expect(fewestReady(await pods())).toBe(3);
  });

  test("another writer's size or template stops it, and is not overwritten", async ({ ns }) => {
    await interrupted(ns);
    const migration = begin(ns, ONWARD);
    await eventually(() => expect(migration.output.stderr).toContain("CloneSet web: 1 of 2 available"));
    await ns.patch(DEPLOYMENTS, "web", { spec: { replicas: 4 } });
    expect(await migration.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("from 2 to 4") });
    await verb(ns, "set image deployment/web app=web:v2");
    await fails(ns, `${ONWARD} --replicas 4`, "changed the template of Deployment web");
    expect(await sizes(ns)).toEqual([4, 2]);
    await verb(ns, "set image cloneset/web app=web:v2");
    await withPodsOpening(ns, `${ONWARD} --replicas 4`);
    expect([await sizes(ns), (await ns.pods()).map(imageOf)]).toEqual([[0, 4], Array(4).fill("web:v2")]);
  });

  test("an autoscaler, a namesake, a dry run and a no at the terminal change nothing", async ({ ns }) => {
    await runningWorkload(ns, "Deployment");
    await verb(ns, "rollout status deployment/web");
    for (const flag of ["--dry-run", "--dry-run=server"])
      expect(parse(await verb(ns, `${ONWARD} ${flag}`))).toMatchObject({ kind: "CloneSet", spec: { replicas: 3 } });
    const line = `${process.execPath} ${TRIMTAB} ${ONWARD} --kubeconfig=${ns.layout.kubeconfig} -n ${ns.name}`;
    expect(await run("script", ["-qec", line, "/dev/null"], { input: "n\n" })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("Go on? [y/N]"),
    });
    expect(await sizes(ns)).toEqual([3, undefined]);
    const scaleTargetRef = target().targetRef;
    await ns.create(AUTOSCALERS, {
      metadata: { name: "web" },
      spec: { scaleTargetRef, minReplicas: 3, maxReplicas: 5 },
    });
    await ns.create(CLONESETS, { ...cloneSet({ name: "other", replicas: 1 }), metadata: { name: "web" } });
    const { code, stderr } = await attempt(ns, ONWARD);
    expect([code, stderr.split("\n").filter((each) => each.startsWith("- "))]).toEqual([
      1,
      ["pods of its own", "spec.selector", "spec.template", "HorizontalPodAutoscaler web scales Deployment web"].map(
        (text) => expect.stringContaining(text),
      ),
    ]);
    expect((await ns.get(DEPLOYMENTS, "web")).metadata.generation).toBe(1);
  });

  test("a release stops it, and its Rollout is listed", async ({ ns }) => {
    await staged(ns, [1, "100%"]);
    await deploy(ns, "v2");
    await pausedAt(ns, 1);
    const { code, stderr } = await attempt(ns, ONWARD);
    expect([code, await sizes(ns)]).toEqual([1, [4, undefined]]);
    expect(stderr).toContain("a release of Rollout web holds Deployment web");
    expect(stderr).toContain("Rollout web names Deployment web");
  });
});
