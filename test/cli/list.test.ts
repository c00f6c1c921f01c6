/** `status` and `why` with no name, and `rollout list`. */
import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";
import { apiProxy } from "../support/api-proxy.ts";
import { clusterTest, eventually } from "../support/cluster.ts";
import { cloneSet, running, setImage } from "../support/kinds/cloneset.ts";
import { budget, budgetReaches, deployment, target } from "../support/kinds/protection.ts";
import { deploy, pausedAt, rollout, staged } from "../support/kinds/rollout.ts";
import { start, succeeds, TRIMTAB, trimtab } from "../support/run.ts";
import { tenantKubeconfig } from "../support/tenant.ts";

const test = clusterTest.concurrent;
const flags = (ns) => [`--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name];
const cli = (ns, ...args) => trimtab([...args, ...flags(ns)]);
const json = async (ns, ...args) => JSON.parse((await cli(ns, ...args, "-o", "json")).stdout);
const states = ({ items }) => items.map(({ kind, name, attention }) => `${kind}/${name} ${attention}`);

test("what needs attention comes first, and why groups it by cause", async ({ ns }) => {
  expect(await succeeds(cli(ns, "status"))).toBe(`No workloads or releases in namespace ${ns.name}.\n`);
  expect(await succeeds(cli(ns, "why"))).toContain("is stuck or waits for you");
  await staged(ns, [1, "100%"]);
  await deploy(ns, "v2");
  await pausedAt(ns, 1);
  const labels = { team: ns.name };
  await ns.patch(DEPLOYMENTS, "web", { metadata: { labels } });
  await ns.create(CLONESETS, cloneSet({ name: "a-fine", replicas: 1 }));
  await ns.create(CLONESETS, cloneSet({ name: "x", replicas: 2, container: { image: "x:missing" } }));
  await ns.create(DEPLOYMENTS, deployment({ name: "y", replicas: 1, image: "y:missing", labels }));
  await ns.create(DEPLOYMENTS, deployment({ name: "z", replicas: 1, pod: { serviceAccountName: "none" } }));
  await eventually(async () =>
    expect(states(await json(ns, "status"))).toEqual([
      ...["cloneset/x stuck", "deployment/y stuck", "deployment/z stuck"],
      ...["rollout/web waiting", "cloneset/a-fine healthy"],
    ]),
  );
  const text = await succeeds(cli(ns, "status"));
  expect(text).toMatch(/^rollout\/web +deployment\/web +Waiting +\w+ +[45]\/4 +1\/4 +1\/2 +Waiting for approval/m);
  expect(text).toMatch(/^deployment\/z .*Stuck .*serviceaccount "none" not found/m);
  expect(text).toMatch(/\n3 stuck, 1 waiting, 1 healthy\n$/);
  expect(states(await json(ns, "status", "-A", "-l", `team=${ns.name}`))).toEqual([
    "deployment/y stuck",
    "rollout/web waiting",
  ]);
  expect((await json(ns, "rollout", "list")).items).toMatchObject([
    { name: "web", workload: { kind: "deployment" }, release: { outcome: "awaiting approval", step: 1, steps: 2 } },
  ]);
  expect(await succeeds(cli(ns, "rollout", "list", "-A", "-l", `team=${ns.name}`))).toMatch(
    /^NAMESPACE .* STEP +TRAFFIC +GATE/,
  );

  await eventually(async () => {
    const { groups } = await json(ns, "why");
    expect(groups.map(({ reason, objects }) => [reason, ...objects.map(({ name }) => name)])).toEqual([
      ["ImagePullBackOff", "x", "y"],
      ["FailedCreate", "z"],
      ["AwaitingApproval", "web"],
    ]);
  });
  const { code, stdout } = await cli(ns, "why", "-A", "-l", `team=${ns.name}`);
  expect([code, stdout]).toEqual([
    2,
    expect.stringContaining(`To unblock: run \`trimtab rollout approve web -n ${ns.name}\``),
  ]);

  const kubeconfig = `--kubeconfig=${await tenantKubeconfig(ns)}`;
  expect(await trimtab(["status", kubeconfig])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("3 stuck, 1 waiting"),
  });
  expect((await trimtab(["why", kubeconfig])).stdout).toContain("ImagePullBackOff: 2 objects");
  expect(await trimtab(["status", "-A", kubeconfig])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("forbidden"),
  });
});

test("--watch follows an object from its creation to its end, and a Rollout takes its workload's row", async ({
  ns,
}) => {
  const watch = start(process.execPath, [TRIMTAB, "status", "--watch", "-o", "json", ...flags(ns)]);
  const text = start(process.execPath, [TRIMTAB, "status", "-w", ...flags(ns)]);
  const shows = (...expected) =>
    eventually(() => expect(states(JSON.parse(watch.output.stdout.trim().split("\n").at(-1)))).toEqual(expected));
  await shows();
  await running(ns, { rolling: { partition: 2 } });
  await shows("cloneset/web healthy");
  await setImage(ns, "web:v2");
  await shows("cloneset/web waiting");
  await setImage(ns, "web:missing");
  await shows("cloneset/web stuck");
  await eventually(() => expect(text.output.stdout).toMatch(/cloneset\/web .*Stuck/));
  // With no release under way, the Rollout is as well as its workload.
  const created = await ns.create(ROLLOUTS, rollout([1, "100%"], CLONESETS));
  await shows("rollout/web stuck");
  await ns.client.delete(ROLLOUTS, created);
  await shows("cloneset/web stuck");
  await ns.client.delete(CLONESETS, await ns.get(CLONESETS, "web"));
  await shows();
  for (const { child, ended } of [watch, text]) {
    child.kill("SIGINT");
    expect((await ended).code).toBe(0);
  }
});

test("Kubernetes' own workloads that go no further, for a user who may not list nodes", async ({ ns }) => {
  const { spec } = deployment({ name: "a", replicas: 1, pod: { serviceAccountName: "none" } });
  await ns.create(STATEFUL_SETS, { metadata: { name: "refused" }, spec });
  await ns.create(DAEMON_SETS, {
    metadata: { name: "refused" },
    spec: { selector: spec.selector, template: spec.template },
  });
  await ns.create(DEPLOYMENTS, deployment({ name: "paused", paused: true }));
  const { selector, template } = deployment({ name: "b", image: "b:missing" }).spec;
  await ns.create(ADVANCED_DAEMON_SETS, { metadata: { name: "a-per-node" }, spec: { selector, template } });
  await ns.create(DEPLOYMENTS, deployment({ name: "z", replicas: 1, image: "z:missing" }));
  const asTenant = [`--kubeconfig=${await tenantKubeconfig(ns)}`, "-o=json"];
  await eventually(async () => {
    const { groups } = JSON.parse((await trimtab(["why", ...asTenant])).stdout);
    const found = groups.flatMap(({ reason, objects }) =>
      objects.map(({ kind, attention }) => `${kind} ${attention} ${reason}`),
    );
    expect(found).toEqual([
      ...[
        "daemonset.apps stuck FailedCreate",
        "statefulset.apps stuck FailedCreate",
        "deployment stuck ImagePullBackOff",
      ],
      ...["deployment waiting Paused", "daemonset.apps.kruise.io unknown Unreadable"],
    ]);
  });
  await ns.kubectl(["create", "serviceaccount", "none"]);
  await ns.kubectl(["annotate", "statefulsets.apps,daemonsets.apps", "refused", "example.com/retry=1"]);
  await eventually(async () =>
    expect(states(await json(ns, "status")).slice(-2)).toEqual([
      "daemonset.apps/refused healthy",
      "statefulset.apps/refused healthy",
    ]),
  );
});

test("after its connection has died in silence, --watch says so, and does not take the old sockets for alive", async ({
  ns,
}) => {
  await ns.create(CLONESETS, cloneSet({ replicas: 0 }));
  const proxy = await apiProxy(ns.layout);
  const responses = [];
  proxy.intercept = ({ url }, response) => {
    if (url.includes("watch=true")) responses.push({ url, response });
  };
  const watch = start(process.execPath, [
    TRIMTAB,
    "status",
    "-w",
    "-o=json",
    `--kubeconfig=${proxy.kubeconfig}`,
    "-n",
    ns.name,
  ]);
  const last = () => JSON.parse(watch.output.stdout.trim().split("\n").at(-1));
  await eventually(() =>
    expect([states(last()), responses.some(({ url }) => url.includes("clonesets"))]).toEqual([
      ["cloneset/web healthy"],
      true,
    ]),
  );
  for (const { response } of responses) response.write = () => true;
  proxy.intercept = () => () => undefined;
  await eventually(() => expect(last().warnings).toEqual([expect.stringContaining("may be out of date")]));
  await ns.create(CLONESETS, cloneSet({ name: "z", replicas: 0 }));
  proxy.intercept = () => undefined;
  await eventually(() => expect(last().warnings).toEqual([]));
  expect(last().items.map(({ name }) => name)).toEqual(["web", "z"]);
  watch.child.kill("SIGINT");
  await Promise.all([watch.ended, proxy.close()]);
});

test("why finds an update that a budget holds before any deadline has passed", async ({ ns }) => {
  await running(ns);
  await ns.create(BUDGETS, budget({ ...target("CloneSet", "apps.kruise.io/v1beta1"), minAvailable: 3 }));
  await budgetReaches(ns, { currentAvailable: 3 });
  await setImage(ns, "web:v2");
  await eventually(async () =>
    expect((await json(ns, "why")).groups).toMatchObject([
      { reason: "NoRoom", objects: [{ kind: "cloneset", name: "web" }] },
    ]),
  );
});

test("a list's flags are refused with a name, and a bad selector by name", async ({ ns }) => {
  for (const [args, message] of [
    [["status", "cloneset/web", "-A"], "-A is for a list"],
    [["why", "cloneset/web", "-l", "a=b"], "-l is for a list"],
    [["status", "-l", ""], "label selector"],
    [["rollout", "list", "-l", "a b"], "label selector"],
  ])
    expect(await cli(ns, ...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});
