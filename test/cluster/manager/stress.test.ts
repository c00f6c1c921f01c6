/** The manager against a real API server that misbehaves. */

import { readFile, writeFile } from "node:fs/promises";
import https from "node:https";
import { afterAll, expect } from "vitest";
import { LEASES, pathOf, resource, SERVICE_ACCOUNTS } from "#kube/resource";
import { launch, recordOf, signalProcess, stop } from "#sandbox/processes";
import { apiProxy, writeKubeconfig } from "../../support/api-proxy.ts";
import { eventually, fewestReady, imageOf, ownSandboxTest, stateOf, uids } from "../../support/cluster.ts";
import { converged, running, setImage, statusReaches } from "../../support/kinds/cloneset.ts";
import { originalManager, restartManager } from "../../support/manager.ts";
import { refusedUpload } from "../../support/upload.ts";

const test = ownSandboxTest();
const SECRETS = resource("v1", "Secret", "secrets");
const SHORT_LEASE = ["lease-duration=4s", "renew-deadline=3s", "retry-period=500ms"].map(
  (flag) => `--leader-election-${flag}`,
);
const gradual = { replicas: 3, rolling: { inPlaceUpdateStrategy: { gracePeriodSeconds: 1 } } };
const isWrite = ({ method, url }) => method !== "GET" && !url.includes("/leases");
const proxies = [];

afterAll(() => Promise.all(proxies.map((proxy) => proxy.close())));

async function behindProxy(ns, flags = []) {
  const proxy = await apiProxy(ns.layout);
  proxies.push(proxy);
  await restartManager(ns, [`--kubeconfig=${proxy.kubeconfig}`, ...flags]);
  return proxy;
}

async function restartApiServer({ layout, client }) {
  await stop(layout, "kube-apiserver", 0);
  await launch(layout, "kube-apiserver", recordOf(layout, "kube-apiserver"));
  await eventually(async () => expect((await client.send({ method: "GET", path: "/readyz" })).code).toBe(200));
}

test("a rollout survives a restart of the API server, and watches that expire with 410", async ({ ns }) => {
  const proxy = await behindProxy(ns);
  const before = await running(ns, gradual);
  const states = await ns.record();
  await setImage(ns, "web:v2");
  await statusReaches(ns, { updatedReplicas: 1 });
  // Watches are kept out until the new server has history only from after a change that they missed.
  proxy.intercept = ({ url }) => url.includes("watch=true") && [503];
  await restartApiServer(ns);
  await ns.label(before[0], { missed: "true" });
  await restartApiServer(ns);
  proxy.intercept = () => undefined;
  const after = await converged(ns);
  await eventually(() =>
    expect(proxy.requests.some(({ url, expired }) => expired && url.includes("/pods?"))).toBe(true),
  );
  expect([uids(after), after.map((pod) => pod.status.containerStatuses[0].restartCount)]).toEqual([
    uids(before),
    [1, 1, 1],
  ]);
  expect(fewestReady(await states())).toBe(2);
});

test("a 429 is retried, no sooner than its Retry-After", async ({ ns }) => {
  const proxy = await behindProxy(ns);
  const creations = () =>
    proxy.requests.filter(({ method, url }) => method === "POST" && url.includes(`${ns.name}/pods?`));
  proxy.intercept = (seen) => creations().slice(0, 2).includes(seen) && [429, { "retry-after": "1" }];
  expect(await running(ns, { replicas: 1 })).toHaveLength(1);
  const [first, second, third, ...more] = creations().map(({ at }) => at);
  expect(Math.min(second - first, third - second)).toBeGreaterThan(990);
  expect(more).toEqual([]);
});

test("a rotated token is picked up", async ({ ns }) => {
  const { layout, client } = ns;
  const account = { namespace: "kruise-system", name: "kruise-manager" };
  const issue = async (name) => {
    const secret = await client.create(SECRETS, { metadata: { namespace: account.namespace, name } });
    const body = { spec: { boundObjectRef: { apiVersion: "v1", kind: "Secret", name } } };
    const { token } = (await client.send({ method: "POST", path: pathOf(SERVICE_ACCOUNTS, account, "token"), body }))
      .body.status;
    await writeFile(layout.state("token"), token);
    return { secret, token };
  };
  const old = await issue("first-token");
  const cluster = {
    server: `https://127.0.0.1:${(await layout.ports()).apiServer}`,
    "certificate-authority": layout.state("apiserver-ca.crt"),
  };
  const kubeconfig = await writeKubeconfig(layout.state("rotating"), cluster, { tokenFile: "token" });
  await restartManager(ns, [`--kubeconfig=${kubeconfig}`]);
  await running(ns);
  await issue("second-token");
  await client.delete(SECRETS, old.secret);
  const asOld = [
    `--kubeconfig=${await writeKubeconfig(layout.state("revoked"), cluster, { token: old.token })}`,
    "get",
    "--raw",
    "/api",
  ];
  await eventually(async () => expect((await ns.tryKubectl(asOld)).stderr).toMatch(/Unauthorized|logged in/));
  await setImage(ns, "web:v2");
  expect((await converged(ns)).map(imageOf)).toEqual(Array(3).fill("web:v2"));
});

test("a manager that is frozen past its lease writes nothing when it resumes", async ({ ns }) => {
  const { layout, client } = ns;
  const proxy = await behindProxy(ns, SHORT_LEASE);
  await running(ns, { replicas: 1, rolling: { inPlaceUpdateStrategy: { gracePeriodSeconds: 5 } } });
  const original = originalManager(ns);
  await launch(layout, "standby", {
    ...original,
    args: [...original.args, ...SHORT_LEASE, "--webhook-port=0", "--metrics-addr=0", "--health-probe-addr=0"],
  });
  const holder = async () =>
    (await client.get(LEASES, { namespace: "kruise-system", name: "kruise-manager" })).spec.holderIdentity;
  const [first, states] = [await holder(), await ns.record()];
  await setImage(ns, "web:v2");
  // It now has a timer for the end of the grace period, and a cache that will be out of date when that fires.
  await statusReaches(ns, { updatedReplicas: 1 });
  expect((await states()).flat().map(stateOf)).toContain("Updating");
  signalProcess(layout, "manager", "SIGSTOP");
  await eventually(async () => expect(await holder()).not.toBe(first));
  await converged(ns);
  proxy.requests.length = 0;
  signalProcess(layout, "manager", "SIGCONT");
  await eventually(() =>
    expect(proxy.requests.filter(({ url }) => url.includes("/leases/kruise-manager")).length).toBeGreaterThan(3),
  );
  expect(proxy.requests.filter(isWrite)).toEqual([]);
  await stop(layout, "standby", 10_000);
});

test("malformed, oversized and deeply nested reviews are refused, and the server lives on", async ({ ns }) => {
  const [{ webhook: port }, ca] = [await ns.layout.ports(), await readFile(ns.layout.state("webhook", "ca-cert.pem"))];
  const post = (path, body, headers) =>
    new Promise((resolve, reject) => {
      const sending = https.request(
        { host: "127.0.0.1", port, path, ca, method: "POST", headers, agent: false },
        async (reply) => {
          resolve([reply.statusCode, Buffer.concat(await reply.toArray()).toString()]);
          sending.destroy();
        },
      );
      sending.on("error", reject).end(body);
    });
  const path = "/validate-apps-kruise-io-cloneset";
  const review = (fields) =>
    JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request: { uid: "1", ...fields } });
  const cases = [
    [path, "{", {}, 400, "not a JSON review"],
    [path, "null", {}, 400, "not a JSON review"],
    [path, "[".repeat(1000), {}, 400, "nested more than 100 levels"],
    // The refusal must come from the declared size, without waiting for the body.
    [path, "{", { "content-length": 2 ** 30 }, 413, "larger than 8 MiB"],
    [path, review({}), {}, 200, '"allowed":false'],
    [path, review({ resource: { version: "v1beta1" }, object: { spec: 7 } }), {}, 200, '"allowed":false'],
    ["/convert", review({ objects: [7], desiredAPIVersion: "x" }), {}, 200, "an item is not an object"],
    ["/elsewhere", review({}), {}, 404, "no webhook at this path"],
  ];
  for (const [at, body, headers, code, text] of cases)
    expect(await post(at, body, headers)).toEqual([code, expect.stringContaining(text)]);
  // A refusal also reaches a client that is still sending.
  for (const chunked of [false, true]) {
    const upload = (at) => refusedUpload(https, { host: "127.0.0.1", port, path: at, ca }, { first: 9, chunked });
    expect(await upload(path)).toEqual([413, expect.stringContaining("larger than 8 MiB")]);
    expect(await upload("/elsewhere")).toEqual([404, expect.stringContaining("no webhook at this path")]);
  }
  expect(await running(ns, { replicas: 1 })).toHaveLength(1);
});
