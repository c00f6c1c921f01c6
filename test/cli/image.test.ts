import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "#runtime/http/listen";
import { push } from "../../scripts/image/registry.js";
import { run } from "../support/run.ts";

test("a push trades the stored login for a token, and says how to log in without one", async () => {
  const auth = Buffer.from("user:secret").toString("base64");
  const stored = [];
  const server = createServer(({ url, method, headers }, response) => {
    if (url.startsWith("/token"))
      return response.writeHead(headers.authorization === `Basic ${auth}` ? 200 : 401).end('{"token":"t"}');
    if (headers.authorization !== "Bearer t")
      return response.writeHead(401, { "www-authenticate": `Bearer realm="http://${headers.host}/token"` }).end();
    if (method === "PUT") stored.push(url.split("?")[0]);
    return response.writeHead(method === "HEAD" ? 404 : 201, { location: "/upload?id=1" }).end();
  });
  const registry = await listen(server, { host: "127.0.0.1", port: 0 });
  const dockerConfig = await mkdtemp(join(tmpdir(), "trimtab-test-"));
  onTestFinished(() => Promise.all([registry.close(), rm(dockerConfig, { recursive: true })]));
  const host = `127.0.0.1:${registry.port}`;
  const image = { repository: `${host}/team/app`, tag: "v1", layers: [], config: {}, plainHttp: true, dockerConfig };
  await expect(push(image)).rejects.toThrow(`docker login ${host}`);
  await writeFile(join(dockerConfig, "config.json"), JSON.stringify({ auths: { [host]: { auth } } }));
  await push(image);
  expect(stored).toEqual(["/upload", "/v2/team/app/manifests/v1"]);
});

test("a name that is no registry is refused before anything is built", async () => {
  const { code, stderr } = await run(process.execPath, ["scripts/image.js", "--builder=local", "--push=team"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining('--push: "team" is not a registry')]);
});
