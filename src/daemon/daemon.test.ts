import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "#kube/time";
import { podNetwork } from "./network.ts";
import { nodeLogins } from "./node-logins.ts";

test("an HTTP probe follows redirects on its own host only, and reads no more than it keeps", async () => {
  const server = createServer(({ url, headers }, response) => {
    if (url === "/endless") response.write("x".repeat(100));
    else if (url === "/near") response.writeHead(302, { location: "/headers" }).end();
    else if (url === "/far") response.writeHead(302, { location: "http://elsewhere.invalid/" }).end();
    else if (url !== "/silent") response.end(`${headers.host} ${headers["user-agent"]} ${url}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const network = podNetwork(systemClock, new AbortController().signal);
  const request = {
    host: "127.0.0.1",
    port: server.address().port,
    secure: false,
    keep: 50,
    headers: [{ name: "Host", value: "shop" }],
  };
  const get = (path, seconds = 30) =>
    network.get({ ...request, path, seconds }).then(({ code, body }) => `${code} ${body}`);
  expect(await get("/near")).toBe("200 shop kube-probe /headers");
  expect(await get("//elsewhere.invalid/")).toBe("200 shop kube-probe //elsewhere.invalid/");
  expect(await get("/far")).toBe("302 ");
  expect(await get("/endless")).toBe(`200 ${"x".repeat(50)}`);
  await expect(get("/silent", 0.05)).rejects.toThrow("no answer within");
});

test("a node's credentials come from its Docker config and from plugins that match", async () => {
  const folder = mkdtempSync(join(tmpdir(), "trimtab-logins-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const answer = `{"auth":{"*.cloud.test":{"username":"'"$1"'","password":"'"$WORD"'"}}}`;
  writeFileSync(join(folder, "cloud"), `#!/bin/sh\ngrep -q CredentialProviderRequest && echo '${answer}'\n`, {
    mode: 0o755,
  });
  writeFileSync(join(folder, "broken"), "#!/bin/sh\necho hunter2; echo unknown authority >&2; exit 1\n", {
    mode: 0o755,
  });
  const provider = {
    name: "cloud",
    apiVersion: "v1",
    matchImages: ["*.cloud.test"],
    args: ["robot"],
    env: [{ name: "WORD", value: "w" }],
  };
  writeFileSync(
    join(folder, "plugins.yaml"),
    JSON.stringify({ providers: [{ ...provider, name: "absent" }, { ...provider, name: "broken" }, provider] }),
  );
  writeFileSync(join(folder, "config.json"), JSON.stringify({ auths: { "hub.test": { auth: btoa("me:a:b") } } }));
  const options = { pluginBinDir: folder, pluginConfigFile: join(folder, "plugins.yaml") };
  const warnings = [];
  const log = { warn: (fields) => warnings.push(fields) };
  const loginsFor = await nodeLogins(
    options,
    { DOCKER_CONFIG: folder, PATH: process.env.PATH },
    { log, clock: systemClock },
  );
  expect(await loginsFor("eu.cloud.test/app:1")).toEqual([{ username: "robot", password: "w" }]);
  expect(warnings).toContainEqual({
    plugin: "broken",
    image: "eu.cloud.test/app:1",
    code: 1,
    stderr: "unknown authority",
  });
  expect(await loginsFor("hub.test/app:1")).toEqual([{ username: "me", password: "a:b" }]);
  expect(await loginsFor("nginx")).toEqual([]);
});

test("a gRPC probe sends the service, and reads the serving status or the reason for none", async () => {
  async function answer(request, response) {
    const body = Buffer.concat(await request.toArray());
    // After the frame's five bytes come the field's tag and length.
    const service = request.url === "/grpc.health.v1.Health/Check" ? body.subarray(7).toString() : "absent";
    const refusal = { absent: 12, unknown: 5 }[service];
    if (refusal) return void response.writeHead(200, { "grpc-status": refusal, "grpc-message": "no%20such" }).end();
    if (service === "endless") return void response.write(Buffer.alloc(10_000));
    if (service === "web") return void response.end("<html>");
    if (service === "silent") return;
    response.addTrailers({ "grpc-status": 0 });
    response.end(Buffer.from([0, 0, 0, 0, 2, 8, service === "" ? 1 : 2]));
  }
  const server = createHttp2Server((request, response) => void answer(request, response));
  const plain = createServer();
  for (const each of [server, plain]) await once(each.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const network = podNetwork(systemClock, new AbortController().signal);
  const check = (service, more) =>
    network.health({ host: "127.0.0.1", port: server.address().port, seconds: 30, service, ...more });
  expect(await check("")).toBe("SERVING");
  expect(await check("shop.Cart")).toBe("NOT_SERVING");
  await expect(check("absent")).rejects.toThrow("does not implement");
  await expect(check("unknown")).rejects.toThrow("status 5: no such");
  await expect(check("endless")).rejects.toThrow("too long");
  await expect(check("web")).rejects.toThrow("did not answer in gRPC");
  await expect(check("silent", { seconds: 0.05 })).rejects.toThrow("no answer within");
  const { port } = plain.address();
  await expect(check("", { port })).rejects.toThrow(/Protocol error|ECONNRESET|EPIPE|did not answer in gRPC/);
  await once(plain.close(), "close");
  await expect(check("", { port })).rejects.toThrow("ECONNREFUSED");
});

/** A plugin that notes each run. `config` may replace the text of the providers' file. */
async function countingPlugin(reply, provider, config) {
  const folder = mkdtempSync(join(tmpdir(), "trimtab-logins-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const answer = JSON.stringify({ auth: { "*.test": { username: "u", password: "p" } }, ...reply });
  writeFileSync(join(folder, "runs"), "");
  writeFileSync(join(folder, "cloud"), `#!/bin/sh\nprintf x >>${folder}/runs; echo '${answer}'\n`, { mode: 0o755 });
  const providers = [{ name: "cloud", apiVersion: "v1", matchImages: ["*.test"], ...provider }];
  writeFileSync(join(folder, "plugins.yaml"), config ?? JSON.stringify({ providers }));
  const plugin = { time: 0, logged: [], runs: () => readFileSync(join(folder, "runs")).length };
  const note = ({ error }) => plugin.logged.push(error);
  const host = { clock: { elapsed: () => plugin.time }, log: { warn: note, error: note } };
  const options = { pluginBinDir: folder, pluginConfigFile: join(folder, "plugins.yaml") };
  plugin.loginsFor = await nodeLogins(options, { DOCKER_CONFIG: folder }, host);
  return plugin;
}

test.for([
  [{ cacheKeyType: "Image", cacheDuration: "1m" }, "0s", 3],
  [{ cacheKeyType: "Registry" }, "1m", 2],
  [{ cacheKeyType: "Global", cacheDuration: "1m0s" }, "1h", 1],
  [{ cacheKeyType: "Global", cacheDuration: "0s" }, "1m", 4],
  [{}, "1m", 4],
])(
  "the reply %j under the default %s takes %i runs, and lasts a minute",
  async ([reply, defaultCacheDuration, runs]) => {
    const plugin = await countingPlugin(reply, { defaultCacheDuration });
    for (const image of ["a.test/web:1", "a.test/web:2", "a.test/db:1", "b.test/web:1"]) {
      expect(await plugin.loginsFor(image)).toEqual([{ username: "u", password: "p" }]);
      plugin.time = 59_999;
    }
    expect(plugin.runs()).toBe(runs);
    plugin.time = 60_000;
    await plugin.loginsFor("a.test/web:1");
    expect(plugin.runs()).toBe(runs + 1);
  },
);

test("concurrent pulls share one run of a plugin, even if nothing is cached", async () => {
  const plugin = await countingPlugin({ cacheKeyType: "Image" });
  const logins = await Promise.all([1, 2, 3].map((tag) => plugin.loginsFor(`a.test/web:${tag}`)));
  expect([logins.flat().length, plugin.runs()]).toEqual([3, 1]);
});

test.for([
  [{ cacheKeyType: "Node" }, {}, undefined, "cacheKeyType"],
  [{ cacheKeyType: "Image", cacheDuration: "soon" }, {}, undefined, "cacheDuration"],
  [{}, { defaultCacheDuration: "1 day" }, undefined, "providers[0].defaultCacheDuration"],
  [{}, { matchImages: "*.test" }, undefined, "providers[0].matchImages"],
  [{}, {}, "providers: [{ value: hunter2", "Flow"],
])("a fault in %j, %j or %j is logged, and gives no login", async ([reply, provider, config, named]) => {
  const plugin = await countingPlugin(reply, provider, config);
  expect(await plugin.loginsFor("a.test/web:1")).toEqual([]);
  expect(plugin.logged).toEqual([expect.stringContaining(named)]);
  expect(plugin.logged[0]).not.toContain("hunter2");
});
