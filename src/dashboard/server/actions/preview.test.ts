import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { forecast } from "#inspect/plan/forecast";
import { Client } from "#kube/client/client";
import { systemClock } from "#kube/time";
import { cloneSet } from "../../../../test/support/kinds/cloneset.ts";
import { distributionOf } from "../../../../test/support/kinds/distribution.ts";
import { rollout } from "../../../../test/support/kinds/rollout.ts";
import { meta } from "../../../../test/support/unit/plans.ts";
import { lookingOnly } from "./confined.ts";
import { preview } from "./preview.ts";

const PASSWORD = "aHVudGVyMg==";
const CORE = ["Service", "Secret"].map((kind) => ({ kind, name: `${kind.toLowerCase()}s`, namespaced: true }));
const yaml = (...objects) => objects.map((object) => stringify(object)).join("---\n");

/** An empty cluster that accepts every dry run, unless `judge` answers. */
function server(judge = () => undefined) {
  const sent = [];
  async function send(request) {
    const { method, path, body } = request;
    sent.push(request);
    if (path === "/version") return { code: 200, body: { minor: "34" } };
    if (path === "/api/v1") return { code: 200, body: { resources: CORE } };
    if (method !== "GET") return judge(request) ?? { code: 201, body: { ...body, metadata: meta("", body.metadata) } };
    return path.endsWith("s") ? { code: 200, body: { metadata: {}, items: [] } } : { code: 404, body: {} };
  }
  const client = new Client({ send }, systemClock);
  const show = (bytes, file = "web.yaml") =>
    preview(
      { client },
      { body: bytes instanceof Readable ? bytes : Readable.from([Buffer.from(bytes)]), file, namespace: "shop" },
    );
  return { client, sent, show };
}

const routedBy = (routing) => rollout([{ replicas: 1, traffic: "10%" }], undefined, { trafficRoutings: [routing] });

test("a file as Windows saves it, and JSON, give the same preview, by dry runs alone", async () => {
  const { show, sent } = server();
  const [set, other] = [cloneSet(), { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "other" } }];
  const clean = await show(yaml(set, other));
  expect(clean.check).toEqual({ problems: [], checked: 1, skipped: 1 });
  expect(clean.plan.value.objects[0].headline).toBe("CloneSet shop/web: new; 3 pods added, in 1 wave");
  const windows = `\uFEFF${yaml(set, other).replaceAll("\n", "\r\n")}`;
  for (const bytes of [windows, Buffer.from(windows, "utf16le"), JSON.stringify(set) + JSON.stringify(other)])
    expect(await show(bytes)).toEqual(clean);
  expect(sent.filter(({ method, query }) => method !== "GET" && query.dryRun !== "All")).toEqual([]);
});

test("an error of check leaves plan out, and `file` is only a name", async () => {
  const { show, sent } = server();
  const { check, plan } = await show(yaml(cloneSet({ replica: 2 })), "/etc/passwd");
  expect(check.problems).toMatchObject([{ file: "/etc/passwd", severity: "error", field: "spec.replica" }]);
  expect([plan, sent]).toEqual([undefined, []]);
});

test("an endless body is refused at 16 MiB", async () => {
  const endless = Readable.from(
    (function* () {
      for (;;) yield Buffer.alloc(65_536, "#");
    })(),
  );
  expect((await server().show(endless)).check.problems).toMatchObject([{ message: "the file is larger than 16 MiB" }]);
});

test("a Secret is neither read nor sent, even if a Rollout names it", async () => {
  const { show, sent } = server();
  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "db" }, data: { password: PASSWORD } };
  const naming = routedBy({ service: "web", customNetworkRefs: [{ apiVersion: "v1", kind: "Secret", name: "db" }] });
  const shown = JSON.stringify(await show(yaml(naming, secret)));
  expect(shown).toContain("the dashboard reads no Secret");
  expect(shown + JSON.stringify(sent)).not.toContain(PASSWORD);
  expect(sent.filter(({ path }) => path.includes("secrets"))).toEqual([]);
});

test.for([`|${PASSWORD}`, `"a" ${PASSWORD}`, `*${PASSWORD}`, `${PASSWORD}: x`, `]${PASSWORD}`])(
  "a syntax error does not quote %s",
  async (value) => {
    const { check } = await server().show(`apiVersion: v1\nkind: Secret\ndata:\n  password: ${value}\n`);
    expect(check.problems).toMatchObject([{ severity: "error", line: 4 }]);
    expect(JSON.stringify(check)).not.toContain(PASSWORD);
  },
);

test.for([
  [
    "a refusal",
    () => ({ code: 400, body: { message: `admission webhook "policy" denied the request: ${PASSWORD}` } }),
    "denied the request",
  ],
  [
    "a refusal that passes for RBAC's",
    () => ({ code: 403, body: { message: `x is forbidden: User "a" cannot use ${PASSWORD.replaceAll("=", "")}` } }),
    "403",
  ],
  ["a warning", ({ body }) => ({ code: 201, body, warnings: [PASSWORD] }), "withheld"],
])("%s of a ResourceDistribution does not quote its Secret", async ([, judge, said]) => {
  const shown = JSON.stringify(
    await server(judge).show(yaml(distributionOf("db", ["shop"], { data: { password: PASSWORD } }))),
  );
  expect(shown).toContain(said);
  expect(shown).not.toContain(PASSWORD.slice(0, 8));
});

test("a name in a manifest does not reach a Service's proxy, in the command either", async () => {
  const { client, sent } = server();
  const name = "web/proxy/admin";
  const manifests = [
    routedBy({ service: name, ingress: { name: "web" } }),
    { apiVersion: "v1", kind: "Service", metadata: { name } },
  ];
  const { objects } = await forecast(client, manifests, "shop", 10);
  expect(objects[1]).toMatchObject({ change: "refused", error: expect.stringContaining("metadata.name") });
  expect(sent.filter(({ path }) => path.includes("proxy"))).toEqual([]);
});

test.for([
  ["GET", "/api/v1/namespaces/shop/services/web%2Fproxy"],
  ["GET", "/api/v1/namespaces/shop/services/web/proxy"],
  ["GET", "/api/v1/nodes/a/proxy"],
  ["GET", "/api/v1/secrets"],
  ["GET", "/api/v1/namespaces/shop/secrets/status"],
  ["GET", "/apis/apps/v1%2F..%2Fx/deployments"],
  ["GET", "/metrics"],
  ["PATCH", "/apis/apps/v1/namespaces/shop/deployments/web"],
])("a forecast's client does not send %s %s", async ([method, path]) => {
  const { client, sent } = server();
  expect([(await lookingOnly(client).send({ method, path })).code, sent]).toEqual([400, []]);
});
