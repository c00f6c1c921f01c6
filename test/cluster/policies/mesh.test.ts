import { once } from "node:events";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import https, { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { TRAFFIC_POLICIES } from "#api/mesh/traffic-policy";
import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import { CONFIG_MAPS, DEPLOYMENTS, LEASES, NODES, PODS, pathOf, VALIDATING_WEBHOOKS } from "#kube/resource";
import { issueAuthority, issueCertificate } from "#runtime/certificates/issue";
import { recordOf } from "#sandbox/processes";
import { condition, eventually, fewestReady, names, testIn, uids } from "../../support/cluster.ts";
import { converged, running, setImage } from "../../support/kinds/cloneset.ts";
import { assign, Operator, relaunch, routed, tenant, virtualApp } from "../../support/kinds/mesh.ts";
import { barePod, budget, budgetReaches, deployment, readyPods, target } from "../../support/kinds/protection.ts";
import { createSet, imagesOf } from "../../support/kinds/sidecarset.ts";
import { succeeds, TRIMTAB } from "../../support/run.ts";
import { startSandbox } from "../../support/sandbox.ts";
import { refusedUpload } from "../../support/upload.ts";

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox();
  const { layout } = sandbox;
  // The operators' pods are bound to a node that does not exist, which podgc would notice.
  await relaunch(layout, "kube-controller-manager", ["--controllers=*,-deployment,-replicaset,-podgc"]);
  await relaunch(layout, "manager", ["--skip-controllers=cloneset-controller"]);
  const { health } = await layout.ports();
  await eventually(async () => expect((await fetch(`http://127.0.0.1:${health}/readyz`)).ok).toBe(true));
});
afterAll(() => sandbox?.stop());
const test = testIn(() => sandbox.layout);

/** A VirtualApp with one pod in each of its two subsets, and a namespace for each. */
async function mesh(home, options, pod) {
  const [mine, theirs] = await Promise.all([tenant(home, "main"), tenant(home, "canary")]);
  await home.create(VIRTUAL_APPS, virtualApp(home, options));
  const [main, canary] = await Promise.all(["main", "canary"].map((subset) => Operator.start(home, subset, pod)));
  await routed(home, options?.match ? [2, 2] : [1, 1]);
  return { mine, theirs, main, canary };
}

const configMap = (name, labels) => ({ metadata: { name, labels } });
const post = ({ http }, { name: namespace }, body, resource = CONFIG_MAPS) =>
  http.send({ method: "POST", path: pathOf(resource, { namespace }), body });
const holders = async (home) =>
  (await home.list(LEASES)).map(({ metadata, spec }) => [metadata.name, !!spec.holderIdentity]);
const BOTH_LEAD = [
  ["operator", true],
  ["operator---canary", true],
];

describe.concurrent("ControllerMesh", () => {
  test("kube-controller-manager runs as two shards, and moving a namespace loses and duplicates no pod", async ({
    ns,
  }) => {
    const { mine, theirs, main, canary } = await mesh(ns);
    const controllerManager = (operator) =>
      operator.spawn(recordOf(ns.layout, "kube-controller-manager").command, [
        `--kubeconfig=${operator.kubeconfig}`,
        "--controllers=deployment,replicaset",
        "--secure-port=0",
        ...(ns.server.minor < 22 ? ["--port=0"] : []),
        "--leader-elect-resource-lock=leases",
        `--leader-elect-resource-namespace=${ns.name}`,
        "--leader-elect-resource-name=operator",
        // It exits when it misses a renewal, and the machine may be busy.
        "--leader-elect-lease-duration=120s",
        "--leader-elect-renew-deadline=100s",
      ]);
    for (const each of [theirs, mine]) await each.create(DEPLOYMENTS, deployment());
    const first = controllerManager(main);
    const before = await readyPods(mine, 2);
    expect(await theirs.pods()).toEqual([]);
    controllerManager(canary);
    await readyPods(theirs, 2);
    expect(await holders(ns)).toEqual(BOTH_LEAD);
    await eventually(async () =>
      expect((await ns.get(VIRTUAL_APPS, "operator")).status.subsets).toMatchObject([
        { name: "", pods: ["operator-main"], leader: "operator-main" },
        { name: "canary", pods: ["operator-canary"], leader: "operator-canary" },
      ]),
    );

    const states = await mine.record();
    await Promise.all([mine.patch(DEPLOYMENTS, "web", { spec: { replicas: 40 } }), assign(mine, { shard: "canary" })]);
    await routed(ns, [0, 2]);
    const after = await readyPods(mine, 40);
    expect(new Set((await states()).flatMap(uids))).toEqual(new Set(uids(after)));
    expect(uids(after)).toEqual(expect.arrayContaining(uids(before)));
    await eventually(async () =>
      expect(condition(await ns.get(VIRTUAL_APPS, "operator"), "Settled").message).toMatch(
        /^pod operator-main must be replaced, because it has seen .* which its subset has lost/,
      ),
    );
    first.child.kill("SIGKILL");
    await mine.patch(DEPLOYMENTS, "web", { spec: { replicas: 1 } });
    await readyPods(mine, 1);
  });

  test("kubectl sees and may touch only its subset's objects", async ({ ns }) => {
    const { mine, theirs, main, canary } = await mesh(ns);
    await theirs.create(PODS, barePod("hidden"));
    await mine.create(PODS, barePod("shown"));
    const watch = main.spawn(ns.layout.kubectl, main.kubectlArgs(["get", "pods", "-A", "-w"]));
    await eventually(() => expect(watch.output.stdout).toContain("shown"));
    await theirs.create(PODS, barePod("hidden-too"));
    await mine.create(PODS, barePod("shown-too"));
    await eventually(() => expect(watch.output.stdout).toContain("shown-too"));
    expect(watch.output.stdout).not.toMatch(/hidden|operator/);
    expect(await succeeds(canary.tryKubectl("get", "pods", "-A", "-o=name", "--chunk-size=1"))).toBe(
      "pod/hidden\npod/hidden-too\n",
    );
    expect((await main.tryKubectl("exec", "-n", theirs.name, "hidden", "--", "true")).stderr).toContain(
      `the default subset does not own pods "hidden" in namespace ${theirs.name}`,
    );
    const exec = { method: "GET", path: pathOf(PODS, { namespace: theirs.name, name: "hidden" }, "exec") };
    expect((await main.http.send(exec)).body).toMatchObject({ kind: "Status", code: 403, reason: "Forbidden" });
    const writes = [
      [main, mine],
      [main, theirs],
      [canary, theirs],
      [canary, ns],
    ];
    const answers = await Promise.all(writes.map(([operator, where]) => post(operator, where, configMap("note"))));
    expect(answers.map(({ code }) => code)).toEqual([201, 403, 201, 403]);
    expect(await canary.client.list(NODES)).toEqual([]);
    expect(await main.client.list(NODES)).not.toEqual([]);
    expect(await main.metric("ctrlmesh_proxy_hidden_total")).toBeGreaterThan(1);

    await writeFile(`${main.dir}/token`, "a-guess");
    expect((await main.tryKubectl("get", "--raw=/api")).stderr).toContain("not this proxy's");
    const theft = { name: "operator---other", namespace: ns.name };
    await expect(canary.client.create(LEASES, { metadata: theft })).rejects.toThrow("another subset's lock");
    const routes = { name: "ctrlmesh-routes-operator", namespace: ns.name };
    await expect(canary.client.patch(CONFIG_MAPS, routes, { data: null })).rejects.toThrow("the mesh's own");
  });

  test("a refusal reaches a client that is still sending", async ({ ns }) => {
    const { mine, main } = await mesh(ns);
    const [ca, token] = await Promise.all(["ca.crt", "token"].map((name) => readFile(`${main.dir}/${name}`, "utf8")));
    const to = { host: "127.0.0.1", port: main.ports.port, path: pathOf(CONFIG_MAPS, { namespace: mine.name }), ca };
    for (const chunked of [false, true]) {
      const upload = (headers) => refusedUpload(https, { ...to, headers }, { first: 9, chunked });
      const signedIn = { authorization: `Bearer ${token}` };
      expect(await upload(signedIn)).toEqual([413, expect.stringContaining("larger than 8 MiB")]);
      expect(await upload({})).toEqual([401, expect.stringContaining("not this proxy's")]);
      // This one is the API server's. It hangs up soon afterwards, which a busy proxy may notice first.
      const [code] = await refusedUpload(https, { ...to, path: "/version", headers: signedIn }, { chunked });
      expect(code).toBeOneOf([405, 502]);
    }
  });

  test("an object whose labels move it vanishes from one subset and appears in the other", async ({ ns }) => {
    const resources = [{ apiGroups: [""], resources: ["configmaps"] }];
    const { mine, main, canary } = await mesh(ns, {
      match: { objectSelector: { matchLabels: { a: "1", b: "1" } }, resources },
    });
    const { metadata } = await mine.create(CONFIG_MAPS, configMap("half", { a: "1" }));
    const seen = [main, canary].map(({ http }) => {
      const events = [];
      const request = {
        method: "GET",
        path: pathOf(CONFIG_MAPS, { namespace: mine.name }),
        query: { watch: "1", labelSelector: "a" },
      };
      http.stream(request, ({ type }) => events.push(type), ns.lifetime.signal).catch(() => undefined);
      return events;
    });
    await eventually(() => expect(seen[0]).toEqual(["ADDED"]));
    await expect(canary.client.patch(CONFIG_MAPS, metadata, { data: { k: "v" } })).rejects.toThrow("does not own");
    expect((await post(canary, mine, configMap("other", { b: "1" }))).code).toBe(403);
    await main.client.patch(CONFIG_MAPS, metadata, { metadata: { labels: { b: "1" } } });
    await eventually(() => expect(seen).toEqual([["ADDED", "DELETED"], ["ADDED"]]));
    await canary.client.patch(CONFIG_MAPS, metadata, { data: { k: "v" } });
    await expect(main.client.delete(CONFIG_MAPS, { metadata })).rejects.toThrow("does not own");
  });

  test("a client in a tight loop is held to its bucket, while its lock and another subset are not", async ({ ns }) => {
    const { mine, theirs, main, canary } = await mesh(ns);
    const rule = (verb, resource) => ({
      resourceRules: [{ verbs: [verb], apiGroups: ["*"], resources: [resource], namespaces: ["*"] }],
    });
    await ns.create(TRAFFIC_POLICIES, {
      apiVersion: "ctrlmesh.kruise.io/v1alpha1",
      kind: "TrafficPolicy",
      metadata: { name: "brake" },
      spec: {
        targetVirtualApps: [{ name: "operator", specificSubsets: ["canary"] }],
        circuitBreaking: { apiServer: rule("delete", "configmaps") },
        rateLimiting: { ratePolicies: [{ rules: rule("get", "*"), bucket: { qps: 1, burst: 5 } }] },
      },
    });
    const call = ({ http }, { name: namespace }, method = "GET", resource = CONFIG_MAPS, name = "absent") =>
      http.send({ method, path: pathOf(resource, { namespace, name }) });
    await eventually(async () =>
      expect((await call(canary, theirs, "DELETE")).body).toMatchObject({
        code: 417,
        message: "TrafficPolicy brake blocks this request; see its spec.circuitBreaking",
      }),
    );
    const started = performance.now();
    const [held, free] = [[], []];
    while (held.length < 100) {
      held.push(await call(canary, theirs));
      free.push((await call(main, mine)).code);
    }
    const passed = held.filter(({ code }) => code === 404).length;
    expect(passed).toBeGreaterThanOrEqual(5);
    expect(passed).toBeLessThanOrEqual(5 + (performance.now() - started) / 1000);
    expect(held.find(({ code }) => code !== 404)).toMatchObject({
      code: 429,
      retryAfterSeconds: 1,
      body: { kind: "Status", reason: "TooManyRequests" },
    });
    expect(new Set(free)).toEqual(new Set([404]));
    for (let i = 0; i < 10; i++) expect((await call(canary, ns, "GET", LEASES, "operator")).code).toBe(404);
    expect(await canary.metric('ctrlmesh_proxy_requests_total{outcome="throttled"}')).toBe(100 - passed);
  });

  test("a review goes to the subset that owns its object", async ({ ns }) => {
    const validity = { from: Date.now() - 60_000, until: Date.now() + 3_600_000 };
    const authority = await issueAuthority("operator-ca", validity);
    const keys = await issueCertificate(authority, { commonName: "operator", hosts: ["127.0.0.1"] }, validity);
    const certDir = ns.layout.state(`${ns.name}-certificates`);
    await mkdir(certDir);
    await writeFile(`${certDir}/tls.crt`, keys.cert);
    await writeFile(`${certDir}/tls.key`, keys.key);
    const server = createServer(keys, async (request, response) => {
      const { request: review, ...rest } = await json(request);
      const verdict = { uid: review.uid, allowed: false, status: { message: "the operator says no" } };
      response.setHeader("content-type", "application/json").end(JSON.stringify({ ...rest, response: verdict }));
    });
    await once(server.listen({ port: 0, host: "127.0.0.1", signal: ns.lifetime.signal }), "listening");
    const { mine, theirs, main, canary } = await mesh(
      ns,
      { configuration: { webhook: { certDir: "/certs", port: server.address().port } } },
      {
        flags: [`--cert-dir=${certDir}`],
        container: { volumeMounts: [{ name: "certs", mountPath: "/certs" }] },
        volumes: [{ name: "certs", emptyDir: {} }],
      },
    );
    const webhook = {
      name: "operator.example.com",
      clientConfig: { url: `https://127.0.0.1:${main.ports.webhookPort}/check`, caBundle: btoa(authority.cert) },
      rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"] }],
      objectSelector: { matchLabels: { checked: ns.name } },
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    await ns.client.create(VALIDATING_WEBHOOKS, { metadata: { name: ns.name }, webhooks: [webhook] });
    const checked = (where) =>
      where.create(CONFIG_MAPS, { metadata: { generateName: "checked-", labels: { checked: ns.name } } });
    const count = (operator, outcome) => operator.metric(`ctrlmesh_proxy_reviews_total{outcome="${outcome}"}`);
    await eventually(() => expect(checked(theirs)).rejects.toThrow("the operator says no"));
    expect([await count(main, "forwarded"), await count(main, "local"), await count(canary, "local")]).toEqual([
      1, 0, 1,
    ]);
    await expect(checked(mine)).rejects.toThrow("the operator says no");
    expect([await count(main, "local"), await count(canary, "local")]).toEqual([1, 1]);
    await checked(ns);
    expect(await count(main, "unowned")).toBe(1);
    await ns.client.delete(PODS, canary.pod, 0);
    await eventually(() =>
      expect(checked(theirs)).rejects.toThrow('subset "canary" owns this object and has no ready pod'),
    );
  });

  test("two shards of the CloneSet controller keep to a budget, and their pods get sidecars", async ({ ns }) => {
    const subsetPublicResources = [{ apiGroups: ["coordination.k8s.io"], resources: ["leases"] }];
    const globalLimits = [
      {
        namespaceSelector: { matchLabels: { mesh: ns.name } },
        resources: [{ apiGroups: ["", "apps", "apps.kruise.io", "policy.kruise.io"], resources: ["*"] }],
      },
    ];
    const [mine, theirs] = await Promise.all([tenant(ns, "main"), tenant(ns, "other")]);
    const match = { namespaceRegex: `^${theirs.name}$` };
    await ns.create(VIRTUAL_APPS, virtualApp(ns, { match, route: { subsetPublicResources, globalLimits } }));
    const operators = await Promise.all(["main", "canary"].map((subset) => Operator.start(ns, subset)));
    const shard = (operator, controller = "cloneset-controller") =>
      operator.spawn(process.execPath, [
        ...[TRIMTAB, "manager", `--kubeconfig=${operator.kubeconfig}`, `--only-controllers=${controller}`],
        ...[`--leader-election-namespace=${ns.name}`, "--leader-election-id=operator"],
        ...["--metrics-addr=0", "--health-probe-addr=0", "--feature-gates=PodUnavailableBudgetUpdateGate=true"],
      ]);
    const uninvited = shard(operators[0], "statefulset-controller");
    await eventually(() => expect(uninvited.output.stderr).toContain("runs statefulset-controller itself"));
    uninvited.child.kill("SIGKILL");
    const shards = operators.map((operator) => shard(operator));

    await Promise.all(
      [mine, theirs].map(async (each) => {
        await createSet(each, {
          namespaceSelector: { matchLabels: { mesh: ns.name, shard: each === mine ? "main" : "other" } },
        });
        await running(each, { replicas: 2, rolling: { maxUnavailable: "100%" } });
        await each.create(BUDGETS, budget({ ...target("CloneSet", "apps.kruise.io/v1beta1"), maxUnavailable: 1 }));
        await budgetReaches(each, { unavailableAllowed: 1 });
        await eventually(async () => {
          for (const pod of await each.pods())
            expect(pod.metadata.annotations).toHaveProperty(["pub.kruise.io/related-pub"]);
        });
        const states = await each.record();
        await setImage(each, "web:v2");
        expect((await converged(each)).map(imagesOf)).toEqual(Array(2).fill({ app: "web:v2", log: "log:v1" }));
        expect(fewestReady(await states())).toBe(1);
      }),
    );
    expect(await holders(ns)).toEqual(BOTH_LEAD);
    const visible = await Promise.all(operators.map(({ client }) => client.list(CLONESETS)));
    expect(visible.map((sets) => sets.map(({ metadata }) => metadata.namespace))).toEqual([[mine.name], [theirs.name]]);
    for (const { output } of shards) expect(output.stderr).not.toContain('"level":"error"');
  });

  test("the example gives an operator's new pods a proxy and no real token, and says what it waits for", async ({
    ns,
  }) => {
    await ns.create(PODS, barePod("early", { app: "operator" }));
    await ns.kubectl(["apply", "-f", "examples/mesh.yaml"]);
    const { spec } = await ns.create(PODS, barePod("late", { app: "operator" }));
    const [proxy, operator] = [...(spec.initContainers ?? []), ...spec.containers];
    const account = ({ volumeMounts }) =>
      volumeMounts.find(({ mountPath }) => mountPath.endsWith("/serviceaccount")).name;
    expect([proxy.name, account(operator)]).toEqual(["ctrlmesh-proxy", "ctrlmesh"]);
    expect(account(proxy)).toMatch(/^kube-api-access|^default-token/);
    expect(names(await ns.pods("ctrlmesh.kruise.io/virtual-app-injected=operator"))).toEqual(["late"]);
    await eventually(async () => {
      const app = await ns.get(VIRTUAL_APPS, "operator");
      expect(condition(app, "Settled").message).toContain("pod early was created without a proxy");
      expect(condition(app, "Served").message).toContain("subset canary has no ready pod");
    });
    await expect(ns.create(PODS, barePod("host", { app: "operator" }, { hostNetwork: true }))).rejects.toThrow(
      "spec.hostNetwork",
    );
    const typo = [{ op: "replace", path: "/spec/subsets/0/routeRules/0", value: "nope" }];
    await expect(ns.patch(VIRTUAL_APPS, "operator", typo, { type: "json" })).rejects.toThrow(
      "spec.subsets[0].routeRules[0]",
    );
  });
});
