import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { systemClock } from "../time.ts";
import { findConnection } from "./connection.ts";

const dir = await mkdtemp(join(tmpdir(), "trimtab-kubeconfig-"));
afterAll(() => rm(dir, { recursive: true }));

async function config(name, user) {
  const contexts = [{ name, context: { cluster: name, user: name, namespace: name } }];
  const clusters = [{ name, cluster: { server: `https://${name}.invalid` } }];
  await writeFile(
    join(dir, name),
    JSON.stringify({ "current-context": name, contexts, clusters, users: [{ name, user }] }),
  );
  return join(dir, name);
}

test("of several files the first one's current context wins, as in kubectl", async () => {
  const env = {
    KUBECONFIG: [join(dir, "absent"), await config("staging", {}), await config("production", {})].join(":"),
  };
  expect((await findConnection({}, env, systemClock)).server).toBe("https://staging.invalid");
  expect((await findConnection({ context: "production" }, env, systemClock)).namespace).toBe("production");
});

test("a token file is read again when the server rejects the token", async () => {
  const { credentials } = await findConnection(
    { kubeconfig: await config("rotating", { tokenFile: "token" }) },
    {},
    systemClock,
  );
  await writeFile(join(dir, "token"), "first\n");
  expect((await credentials(false)).headers.authorization).toBe("Bearer first");
  await writeFile(join(dir, "token"), "second");
  expect((await credentials(true)).headers.authorization).toBe("Bearer second");
});

test("a credential plugin supplies the token", async () => {
  const script = "console.log(JSON.stringify({ status: { token: process.env.WHO } }))";
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: process.execPath,
    args: ["-e", script],
    env: [{ name: "WHO", value: "me" }],
  };
  const { credentials } = await findConnection({ kubeconfig: await config("plugin", { exec }) }, {}, systemClock);
  expect((await credentials(false)).headers.authorization).toBe("Bearer me");
});

test("with nothing configured there is no fallback address", async () => {
  await expect(findConnection({}, { HOME: dir }, systemClock)).rejects.toThrow("no cluster is configured");
});
