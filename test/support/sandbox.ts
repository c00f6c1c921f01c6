import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Layout } from "#sandbox/layout";
import { succeeds, trimtab } from "./run.ts";

/** Starts a sandbox through the built executable. `TEST_KUBERNETES_VERSION` picks the release. */
export async function startSandbox(flags = []) {
  const dir = await mkdtemp(join(tmpdir(), "trimtab-test-"));
  const version = process.env.TEST_KUBERNETES_VERSION;
  await succeeds(
    trimtab(["sandbox", "up", `--dir=${dir}`, ...(version ? [`--kubernetes-version=${version}`] : []), ...flags]),
  );
  return {
    layout: new Layout(dir),
    async stop() {
      await succeeds(trimtab(["sandbox", "down", `--dir=${dir}`]));
      if (!process.env.TEST_KEEP_LOGS) await rm(dir, { recursive: true });
    },
  };
}
