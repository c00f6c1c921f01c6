import { describe, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { RESTARTS } from "#api/restart/schema";
import { resource } from "#kube/resource";
import { eventually, fewestReady, clusterTest as test, uids } from "../support/cluster.ts";
import { budget, target } from "../support/kinds/protection.ts";
import { succeeds } from "../support/run.ts";
import { allReady, begin, fails, runningWorkload, SLOW, verb, WORDS } from "../support/verbs.ts";

const restarts = (pods) => pods.map(({ status }) => status.containerStatuses[0].restartCount);
const mostAtOnce = (states) =>
  Math.max(...states.map((requests) => requests.filter(({ status }) => status?.phase !== "Completed").length));
const disruptionBudgets = (ns) =>
  resource(ns.server.minor < 21 ? "policy/v1beta1" : "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

describe.concurrent("restart KIND/NAME", () => {
  test.for([
    ["CloneSet", { replicas: 5, maxUnavailable: 2 }, 2],
    ["Deployment", { maxUnavailable: "25%" }, 1],
    ["StatefulSet", {}, 1],
    ["Advanced DaemonSet", { maxUnavailable: 2 }, 2],
    // One in each of two subsets.
    ["UnitedDeployment", { replicas: 4 }, 2],
  ])("%s %j: every pod restarts in place, %i at a time", async ([kind, options, atOnce], { ns }) => {
    const before = await runningWorkload(ns, kind, { ...options, container: SLOW });
    const [pods, requests] = [await ns.record(), await ns.record(RESTARTS)];
    const said = await verb(ns, `restart ${WORDS[kind]}`);
    expect(said).toContain(`Restarted ${before.length} pods`);
    expect(/^Restarting (.*)\.$/m.exec(said)[1].split(", ")).toHaveLength(atOnce);
    const after = await ns.pods();
    expect([uids(after), restarts(after)]).toEqual([uids(before), before.map(() => 1)]);
    expect(mostAtOnce(await requests())).toBeLessThanOrEqual(atOnce);
    expect(fewestReady(await pods())).toBeGreaterThanOrEqual(before.length - atOnce);
  });

  test.for(["PodUnavailableBudget", "PodDisruptionBudget"])(
    "a %s that allows less sets the pace",
    async (kind, { ns }) => {
      await runningWorkload(ns, "Deployment", { maxUnavailable: 3, container: SLOW });
      const of = kind === BUDGETS.kind ? BUDGETS : disruptionBudgets(ns);
      const spec = { selector: { matchLabels: { app: "web" } }, minAvailable: 3 };
      await ns.create(
        of,
        kind === BUDGETS.kind ? budget({ ...target(), minAvailable: 3 }) : { metadata: { name: "web" }, spec },
      );
      const [pods, requests] = [await ns.record(), await ns.record(RESTARTS)];
      const restart = begin(ns, "restart deployment/web");
      await eventually(() => expect(restart.output.stdout).toContain(`Waiting for room in ${kind} web`));
      expect(await ns.list(RESTARTS)).toEqual([]);
      await ns.patch(of, "web", { spec: { minAvailable: 2 } });
      await succeeds(restart.ended);
      expect(mostAtOnce(await requests())).toBe(1);
      expect(fewestReady(await pods())).toBeGreaterThanOrEqual(2);
      expect(restarts(await ns.pods())).toEqual([1, 1, 1]);
    },
  );

  test("two restarts at once stay within one maxUnavailable", async ({ ns }) => {
    await runningWorkload(ns, "CloneSet", { container: SLOW });
    const [pods, requests] = [await ns.record(), await ns.record(RESTARTS)];
    await Promise.all([verb(ns, "restart cloneset/web"), verb(ns, "restart cloneset/web")]);
    expect(mostAtOnce(await requests())).toBe(1);
    expect(fewestReady(await pods())).toBeGreaterThanOrEqual(2);
  });

  test("it stops at the first pod that does not come back", async ({ ns }) => {
    const lifecycle = { preStop: { exec: { command: ["sleep", "20"] } } };
    await runningWorkload(ns, "CloneSet", { container: { lifecycle } });
    await fails(ns, "restart cloneset/web --timeout 3s", "No further pod is restarted");
    expect(await ns.list(RESTARTS)).toHaveLength(1);
  });

  test("dry runs and refusals restart nothing, and a pod is still named as before", async ({ ns }) => {
    const [{ metadata }] = await runningWorkload(ns, "Deployment", { maxUnavailable: 0 });
    await fails(ns, "restart deployment/web", "pass --max-unavailable 1");
    await fails(ns, "restart deployment/web --max-unavailable 1 -c ap", "have no container ap; they have app");
    await fails(ns, "restart deployment/web --no-wait", "cannot return early");
    await fails(ns, `restart deploymnet ${metadata.name}`, "name one pod");
    expect(await verb(ns, "restart deployment/web --max-unavailable 2 --dry-run=server")).toContain(
      "Would restart 3 pods of Deployment web, within maxUnavailable 2",
    );
    await verb(ns, `restart ${metadata.name} --dry-run`);
    expect(await ns.list(RESTARTS)).toEqual([]);
    expect(await verb(ns, `restart pod/${metadata.name}`)).toContain("app: restarted");
    expect(restarts(await allReady(ns, 3))).toEqual([1, 0, 0]);
  });
});
