/** The dashboard's guards and its data, over plain HTTP. */
import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import http from "node:http";
import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { SECRETS } from "#kube/resource";
import { clusterTest, eventually } from "../support/cluster.ts";
import { cloneSet, converged, running, setContainer } from "../support/kinds/cloneset.ts";
import { budget, deployed, target } from "../support/kinds/protection.ts";
import { start, TRIMTAB, trimtab } from "../support/run.ts";
import { refusedUpload } from "../support/upload.ts";

const test = clusterTest.concurrent;

/** `fetch` does not let a caller choose Host or Origin. */
function send(address, path, { body, ...options } = {}) {
  return new Promise((resolve, reject) =>
    http
      .request(new URL(address), { path, agent: false, ...options }, async (reply) =>
        resolve({ code: reply.statusCode, headers: reply.headers, text: (await reply.toArray()).join("") }),
      )
      .on("error", reject)
      .end(body),
  );
}

async function serve(ns, flags = ["--no-open", "-n", ns.name], env = {}) {
  const server = start(process.execPath, [TRIMTAB, "dashboard", `--kubeconfig=${ns.layout.kubeconfig}`, ...flags], {
    env,
  });
  ns.lifetime.signal.addEventListener("abort", () => server.child.kill("SIGINT"));
  await eventually(() => expect(server.output.stdout).toContain("\n"));
  const address = new URL(server.output.stdout.split("\n")[0]);
  const exchange = await send(address, `/${address.search}`);
  const [cookie] = exchange.headers["set-cookie"][0].split(";");
  const ask = (path, options) => send(address, path, { ...options, headers: { cookie, ...options?.headers } });
  return {
    ...server,
    address,
    exchange,
    cookie,
    ask,
    get: async (path) => JSON.parse((await ask(`/api/${path}`)).text),
  };
}

test("only a browser that was given the address gets anything, and only from the dashboard's own page", async ({
  ns,
}) => {
  const { address, exchange, ask, child, ended } = await serve(ns, ["--no-open", "--read-only", "-n", ns.name]);
  expect(address.href).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{43}$/);
  expect(exchange).toMatchObject({ code: 303, headers: { location: `${address.origin}/` } });
  expect(exchange.headers["set-cookie"][0]).toMatch(/HttpOnly; SameSite=Strict/);
  expect(exchange.headers["set-cookie"][0]).not.toContain(address.searchParams.get("token"));
  const policy = (await ask("/")).headers["content-security-policy"];
  expect(policy).toMatch(/^default-src 'none';.*frame-ancestors 'none'/);
  expect(policy).not.toMatch(/unsafe|\*|https?:|data:/);

  const action = JSON.stringify({
    target: { kind: "rollout", namespace: ns.name, name: "web" },
    action: "abort",
    seen: "",
  });
  const post = (headers, body = action, path = "/api/actions") => ask(path, { method: "POST", body, headers });
  const own = { origin: address.origin };
  const replies = {
    own: ask("/api/session"),
    localhost: ask("/api/session", { headers: { host: `localhost:${address.port}` } }),
    "no cookie": send(address, "/api/session"),
    "wrong cookie": ask("/api/session", { headers: { cookie: `trimtab-${address.port}=x` } }),
    "wrong token": send(address, "/?token=x"),
    "token in place of the cookie": send(address, `/api/session${address.search}`),
    "another host": ask("/api/session", { headers: { host: `example.com:${address.port}` } }),
    "token at another host": send(address, `/${address.search}`, { headers: { host: "example.com" } }),
    "another origin": ask("/api/session", { headers: { origin: "http://127.0.0.1:1" } }),
    "another port's page": ask("/api/session", { headers: { "sec-fetch-site": "same-site" } }),
    "write with no origin": post({}, "", "/api/preview"),
    "read-only": post(own),
    "a large body": post(own, " ".repeat(5000), "/api/forecast"),
    "an API path": ask(`/api/v1/namespaces/${ns.name}/secrets`),
    "another kind": ask(`/api/workload?kind=secret&namespace=${ns.name}&name=a`),
    "a path for a name": ask(`/api/background?kind=cloneset&namespace=${ns.name}&name=..%2Fsecrets`),
    "another namespace": ask("/api/background?kind=cloneset&namespace=default&name=a"),
  };
  const codes = await Promise.all(Object.entries(replies).map(async ([name, reply]) => [name, (await reply).code]));
  expect(Object.fromEntries(codes)).toEqual({
    ...{ own: 200, localhost: 200 },
    ...{ "no cookie": 401, "wrong cookie": 401, "wrong token": 401, "token in place of the cookie": 401 },
    ...{ "another host": 403, "token at another host": 403, "another origin": 403, "another port's page": 403 },
    ...{ "write with no origin": 403, "read-only": 403, "a large body": 400, "an API path": 404 },
    ...{ "another kind": 400, "a path for a name": 400, "another namespace": 403 },
  });
  expect(JSON.parse((await replies["read-only"]).text).reason).toBe("ReadOnly");
  expect((await ask("/assets/../trimtab.js")).text).toBe((await ask("/")).text);

  const second = await trimtab([
    "dashboard",
    "--no-open",
    `--port=${address.port}`,
    `--kubeconfig=${ns.layout.kubeconfig}`,
  ]);
  expect(second).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("is in use") });
  child.kill("SIGINT");
  expect((await ended).code).toBe(0);
});

test("a refusal reaches a browser that is still sending", async ({ ns }) => {
  const { address, cookie } = await serve(ns);
  const signedIn = { cookie, origin: address.origin };
  const cases = [
    ["/api/preview", signedIn, 17, 200, "the file is larger than 16 MiB"],
    ["/api/preview?namespace=Shop", signedIn, 1, 400, "namespace"],
    ["/api/preview", { origin: address.origin }, 1, 401, "open the address"],
    ["/api/forecast", signedIn, 1, 400, "at most 4096 bytes"],
  ];
  for (const [path, headers, first, code, text] of cases)
    for (const chunked of [false, true]) {
      const options = { host: address.hostname, port: address.port, path, headers };
      expect(await refusedUpload(http, options, { first, chunked })).toEqual([code, expect.stringContaining(text)]);
    }
});

test("the address on a browser's command line works once", async ({ ns }) => {
  const bin = ns.layout.state(`${ns.name}-bin`);
  await mkdir(bin);
  for (const opener of ["xdg-open", "open"]) {
    await writeFile(`${bin}/${opener}`, `#!/bin/sh\necho "$1" > "${bin}/opened"\n`);
    await chmod(`${bin}/${opener}`, 0o755);
  }
  const { address } = await serve(ns, ["-n", ns.name], { PATH: bin });
  const { search } = await eventually(async () => new URL(await readFile(`${bin}/opened`, "utf8")));
  const codes = [];
  for (const query of [search, search, address.search]) codes.push((await send(address, `/${query}`)).code);
  expect(codes).toEqual([303, 401, 303]);
});

test("the overview sends only what has changed, and no page has a credential", async ({ ns }) => {
  const env = [
    { name: "DB_PASSWORD", value: "opensesame" },
    { name: "LEVEL", value: "debug" },
    { name: "FROM", valueFrom: { secretKeyRef: { name: "db", key: "a" } } },
  ];
  await ns.create(SECRETS, { metadata: { name: "db" }, stringData: { a: "opensesame" } });
  await running(ns, { replicas: 1 });
  await setContainer(ns, "env", env);
  await converged(ns);
  const { get } = await serve(ns);
  const first = await eventually(async () => {
    const overview = await get("overview");
    expect(overview).toMatchObject({ whole: true, rows: [{ name: "web", attention: "healthy" }] });
    return overview;
  });
  const other = await ns.create(CLONESETS, cloneSet({ name: "other", replicas: 0 }));
  const changes = () => get(`overview?since=${first.version}`);
  await eventually(async () => expect(await changes()).toMatchObject({ whole: false, rows: [{ name: "other" }] }));
  await ns.client.delete(CLONESETS, other);
  await eventually(async () =>
    expect(await changes()).toMatchObject({ rows: [], removed: [`cloneset/${ns.name}/other`] }),
  );
  expect((await get("overview?since=another-process.1")).whole).toBe(true);

  const query = `?kind=cloneset&namespace=${ns.name}&name=web`;
  const pages = await Promise.all(
    [`background${query}`, `workload${query}`, "overview", "protection", "session"].map(get),
  );
  expect(pages[0].templates.value.to.yaml).toMatch(/DB_PASSWORD\s+value: \(hidden \w+\)[^]*value: debug/);
  expect(JSON.stringify(pages)).not.toMatch(/opensesame|b3BlbnNlc2FtZQ|BEGIN|LS0tLS1CRUdJT/);
});

test("protection names the pods that depend on the manager, and no others", async ({ ns, skip }) => {
  skip(ns.server.minor < 28, "without match conditions a policy covers its whole namespace");
  const selector = { matchLabels: { app: "injected" } };
  const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": ns.name } };
  const containers = [{ name: "logs", image: "logs:v1" }];
  const set = await ns.client.create(SIDECARSETS, {
    metadata: { name: ns.name },
    spec: { selector, namespaceSelector, containers },
  });
  await Promise.all(["free", "injected", "web"].map((name) => deployed(ns, { name })));
  const { get } = await serve(ns);
  // Other tests' policies may reach into every namespace.
  const own = async () =>
    (await get("protection")).dependents.value.groups.filter(({ policies }) =>
      policies.some((each) => /(test-\w+|web)$/.test(each)),
    );
  const injected = {
    owner: "Deployment injected",
    pods: 2,
    policies: expect.arrayContaining([`SidecarSet ${ns.name}`]),
  };
  await eventually(async () => expect(await own()).toMatchObject([{ ...injected, blocked: ["create"] }]));
  await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 1 }));
  await eventually(async () => {
    expect((await get("protection")).budgets.value).toMatchObject([
      { covers: "Deployment web", allowed: 1, needed: 1 },
    ]);
    expect(await own()).toMatchObject([
      {
        owner: "Deployment free",
        blocked: expect.not.arrayContaining(["delete"]),
        policies: ["PodUnavailableBudget web"],
      },
      { ...injected, blocked: ["create", "evict"] },
      { owner: "Deployment web", blocked: expect.arrayContaining(["delete", "evict"]) },
    ]);
  });
  await ns.client.delete(SIDECARSETS, set);
});
