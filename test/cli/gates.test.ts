/** What people see of gates: `rollout`, `status`, `why`, `plan` and `gate try`, on a real cluster. */
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { parse, parseAllDocuments, stringify } from "yaml";
import { ROLLOUTS } from "#api/rollout/schema";
import { ROLLOUT_GATES } from "#api/rollout-gates/gate";
import { GATE_PROVIDERS } from "#api/rollout-gates/provider";
import { GATE_RUNS } from "#api/rollout-gates/run";
import { forecast } from "#inspect/plan/forecast";
import { planLines } from "#inspect/plan/text";
import { DEPLOYMENTS, JOBS, SECRETS } from "#kube/resource";
import { clusterTest, eventually, names } from "../support/cluster.ts";
import { addGate, QUICK, rolledBack, runReaches } from "../support/kinds/gates.ts";
import { Release } from "../support/kinds/release.ts";
import { pausedAt, podsAre, rolloutReaches } from "../support/kinds/rollout.ts";
import { listening } from "../support/network/servers.ts";
import { succeeds, trimtab } from "../support/run.ts";
import { ask, chains, explains } from "../support/why.ts";

const test = clusterTest.concurrent;
const cli = (ns, args, { kubeconfig = ns.layout.kubeconfig, input } = {}) =>
  trimtab([...args.split(" "), `--kubeconfig=${kubeconfig}`, "-n", ns.name], { input });
const example = (name) =>
  parseAllDocuments(readFileSync(`examples/gates/${name}.yaml`, "utf8")).map((each) => each.toJS());
const onlyFor = (ns) => ({ matchLabels: { "kubernetes.io/metadata.name": ns.name } });
const planned = async (ns, ...manifests) => planLines(await forecast(ns.client, manifests, ns.name, 100)).join("\n");

/** A user with the `edit` role in the namespace, who may therefore not list providers. */
async function tenantOf(ns) {
  await ns.kubectl(["create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant"]);
  const config = parse(readFileSync(ns.layout.kubeconfig, "utf8"));
  for (const { user } of config.users) user.as = "tenant";
  const kubeconfig = `${ns.layout.kubeconfig}-${ns.name}`;
  writeFileSync(kubeconfig, stringify(config), { mode: 0o600 });
  return { kubeconfig };
}

/** Answers every query with `answer(query)`, and keeps the requests. */
async function prometheus(ns, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const query = new URLSearchParams(await text(request)).get("query");
    requests.push({ query, headers: request.headers });
    const result = [{ metric: {}, value: [0, String(answer(query))] }];
    response.end(JSON.stringify({ status: "success", data: { resultType: "vector", result } }));
  });
  return { requests, url: `http://127.0.0.1:${await listening(server, ns.lifetime.signal)}` };
}

test("the examples apply, and a version that cannot start is rolled back, explained, retried and overridden", async ({
  ns,
}) => {
  await ns.kubectl(["apply", "-f", "examples/gates/pod-health.yaml"]);
  await rolloutReaches(ns, { phase: "Healthy" });
  const pods = names(await podsAre(ns, { 1.26: 4 }));

  // The sandbox is shared, so the providers are kept to this namespace. No release runs while they exist.
  const narrowed = (object) =>
    object.kind === "GateProvider" ? { ...object, spec: { ...object.spec, namespaceSelector: onlyFor(ns) } } : object;
  const others = { apiVersion: "v1", kind: "List", items: ["prometheus", "trial"].flatMap(example).map(narrowed) };
  await ns.kubectl(["apply", "-f", "-"], others);
  await eventually(async () =>
    expect((await ns.list(ROLLOUT_GATES)).map(({ status }) => status)).toMatchObject(
      Array(3).fill({ rollouts: ["web"], conditions: [{ type: "Ready", status: "True" }] }),
    ),
  );
  const { url, requests } = await prometheus(ns, (query) =>
    /^histogram/.test(query) ? 0.7 : /5\.\./.test(query) ? 3 : 300,
  );
  const tenant = await tenantOf(ns);
  const blind = await cli(ns, "gate try web", tenant);
  expect([blind.code, blind.stdout]).toEqual([2, expect.stringMatching(/you may not list gateproviders.*--url/)]);
  const tried = await cli(
    ns,
    `gate try -f examples/gates/prometheus.yaml -f examples/gates/trial.yaml --url ${url}`,
    tenant,
  );
  expect(tried.code).toBe(2);
  expect(tried.stdout).toContain("no pod is new, so both sides are the 4 running pods");
  expect(tried.stdout).toContain("errors (compare): Good. Value: 1% of 300 against 1% of 300.");
  expect(tried.stdout).toContain("p99 (metric): Bad. Value: 0.7. Limit: at most 0.5.");
  expect(tried.stdout).toContain("6 checks: 3 good, 1 bad, 2 not run.");
  expect(requests.map(({ query }) => tried.stdout.includes(query) && query.includes(pods.join("|")))).toEqual([
    true,
    true,
    true,
  ]);
  expect([await ns.list(JOBS), await ns.list(GATE_RUNS)]).toEqual([[], []]);
  await ns.kubectl(["delete", "-f", "-"], others);

  await ns.patch(ROLLOUT_GATES, "default", { spec: QUICK });
  const [, good] = example("pod-health");
  const withImage = (image) => JSON.parse(JSON.stringify(good).replace("nginx:1.26", image));
  const bad = withImage("nginx:missing");
  expect(await planned(ns, bad)).toContain(
    "Gate default judges each step for at least 1 s, and a failure rolls it back",
  );
  await ns.kubectl(["apply", "-f", "-"], bad);
  const followed = await cli(ns, "rollout status web", tenant);
  expect([followed.code, followed.stderr]).toEqual([1, expect.stringMatching(/Rolled back: .*could not start/)]);
  expect(followed.stdout).toMatch(/pod-health +Failed: CannotStart +1 of 1 unwell +at most 0/);
  await explains(ns, ROLLOUTS, "Rollout:RolledBack > GateRun:CannotStart", "could not start container app");
  expect((await cli(ns, "why deployment/web", tenant)).stdout).toMatch(
    /^Rollout .*stays held.*pod-health +Failed: CannotStart/s,
  );
  expect(await planned(ns, bad)).toMatch(/web: unchanged\n.*nothing moves to the rejected template$/);
  expect(await planned(ns, withImage("nginx:1.27"))).toMatch(/new release starts at step 1\n +Step 1 .*Gate default/s);
  expect(await planned(ns, good)).toMatch(/no pod is touched.*the hold ends and no pod is replaced/s);

  await succeeds(cli(ns, "rollout retry web"));
  const again = JSON.parse((await cli(ns, "rollout status web -o json")).stdout);
  expect(again).toMatchObject({
    outcome: "failed",
    rolledBack: { reason: "CannotStart" },
    gates: [{ phase: "Failed" }],
  });
  expect([followed.stdout.includes(again.gates[0].run), await ns.list(GATE_RUNS)]).toMatchObject([
    false,
    { length: 2 },
  ]);

  expect((await cli(ns, "rollout override web --revision other")).stderr).toContain("nothing was overridden");
  await succeeds(cli(ns, `rollout override web --revision ${again.revision}`));
  await runReaches(ns, { phase: "Overridden" });
  await succeeds(cli(ns, "rollout abort web"));
  await rolledBack(ns, "Aborted");

  await ns.kubectl(["delete", "rollouts.rollouts.kruise.io/web"]);
  expect((await cli(ns, "status deployment/web")).stdout).toContain("Rolled back: the release was aborted.");
  await explains(ns, DEPLOYMENTS, "Deployment:StaysHeld");
  expect(await planned(ns, bad)).toContain("nothing moves to the rejected template");
  expect(await planned(ns, withImage("nginx:1.27"))).toContain("with no Rollout the template rolls out with no steps");
});

test("a CloneSet's gate is forecast, tried in mid-release, and shown with its looks when it holds", async ({ ns }) => {
  let latency = 0.1;
  const [own, forwarded] = [await prometheus(ns, () => latency), await prometheus(ns, () => 0.2)];
  const secret = { namespace: "kruise-system", name: ns.name };
  await ns.client.create(SECRETS, { metadata: secret, stringData: { token: "s3cret" } });
  const headers = { "X-Scope-OrgID": "$namespace" };
  const provider = {
    ...{ apiVersion: "trimtab.io/v1alpha1", kind: "GateProvider", metadata: { name: ns.name } },
    spec: { type: "Prometheus", url: own.url, secretName: ns.name, headers, lag: "0s", namespaceSelector: onlyFor(ns) },
  };
  await ns.client.create(GATE_PROVIDERS, provider);
  const release = await Release.start(ns, "CloneSet", { replicas: 2, steps: [1, "100%"] });
  const checks = [{ name: "p99", provider: ns.name, metric: { query: "latency{$pods}", max: 0.5 } }];
  const { spec } = await addGate(ns, { mode: "Hold", checks });
  const ahead = await release.plan({ tag: "v2" });
  expect(ahead).toMatchObject({ gates: [{ gate: "default", mode: "Hold" }], unfinished: [] });
  expect(ahead.waves.flat().filter(({ action }) => action !== "create")).toHaveLength(2);

  await release.write("apply", { tag: "v2" });
  await pausedAt(ns, 1);
  const [fresh] = names((await ns.pods()).filter((pod) => pod.spec.containers[0].image.endsWith("v2")));
  const direct = await cli(ns, "gate try default web -o json");
  expect([direct.code, direct.stdout.includes("s3cret")]).toEqual([0, false]);
  expect(JSON.parse(direct.stdout).trials).toMatchObject([
    { inRelease: true, newPods: [fresh], checks: [{ outcome: "Good" }, { outcome: "Good", value: "0.1" }] },
  ]);
  // Neither the flag nor a file's provider takes the Secret to another address.
  await succeeds(cli(ns, `gate try default --url ${forwarded.url}`));
  const gate = { apiVersion: provider.apiVersion, kind: "RolloutGate", metadata: { name: "default" }, spec };
  const moved = { ...provider, spec: { ...provider.spec, url: forwarded.url } };
  await succeeds(cli(ns, "gate try -f -", { input: [gate, moved].map((each) => stringify(each)).join("---\n") }));
  const sent = ({ requests }) => requests.map(({ headers }) => `${headers.authorization} ${headers["x-scope-orgid"]}`);
  expect(sent(forwarded)).toEqual(Array(2).fill(`undefined ${ns.name}`));
  expect(new Set(sent(own))).toEqual(new Set([`Bearer s3cret ${ns.name}`]));
  expect(await succeeds(cli(ns, `status gateprovider/${ns.name}`))).toContain("1/1 checks with no provider error");

  latency = 0.9;
  const run = await runReaches(ns, { phase: "Failed" });
  const held = await cli(ns, "rollout status web --until-approval");
  expect([held.code, held.stderr]).toEqual([1, expect.stringContaining("Gate default has stopped the release")]);
  const row = /p99 +Failed: OutOfLimits +0.9 +at most 0.5 +✓ 0.1 +✓ 0.1 +✗ 0.9 +✗ 0.9 +✗ 0.9/;
  expect(held.stdout).toMatch(row);
  expect((await cli(ns, "status rolloutgate/default")).stdout).toMatch(row);
  for (const [resource, name] of [
    [ROLLOUTS, "web"],
    [ROLLOUT_GATES, "default"],
    [GATE_RUNS, run.metadata.name],
  ])
    expect(chains((await ask(ns, resource, name)).causes)).toMatchObject([
      { reason: "OutOfLimits", unblock: expect.stringContaining("trimtab rollout abort web") },
    ]);
  expect(await release.plan({ replicas: 3 })).toMatchObject({
    gates: [{ failed: expect.stringContaining("the value is 0.9") }],
    unfinished: [{ reason: "GateFailed" }],
  });

  await succeeds(cli(ns, "rollout abort web"));
  await rolledBack(ns, "Aborted");
  await podsAre(ns, { v1: 2 });
  expect(await succeeds(cli(ns, "status cloneset/web"))).toContain("Rolled back: the release was aborted.");
  expect(await planned(ns, release.manifest({ replicas: 3 }))).toMatch(/1 pod added.*nothing moves.* 1 new\nAssumed/s);
  expect(await release.plan({ tag: "v1" })).toMatchObject({
    rolledBack: { effect: "ends" },
    waves: [],
    unfinished: [],
  });
  expect(await release.plan({ tag: "v3" })).toMatchObject({
    rolledBack: { effect: "release" },
    method: "recreate",
    unfinished: [],
  });
  await ns.kubectl(["delete", `gateproviders/${ns.name}`]);
});
