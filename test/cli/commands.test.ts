import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect } from "vitest";
import { KINDS } from "#inspect/catalog";
import { freePort } from "#sandbox/layout";
import { clusterTest as test } from "../support/cluster.ts";
import { ROOT, run, succeeds, TRIMTAB, trimtab } from "../support/run.ts";

const scratch = await mkdtemp(join(tmpdir(), "trimtab-commands-"));
afterAll(() => rm(scratch, { recursive: true }));
const COMMANDS = [["plan", "-f", "examples/cloneset.yaml"], ["why", "cloneset/web"], ["doctor"]];

async function expectOneLine(running, text) {
  const { code, stdout, stderr } = await running;
  expect([code, stdout, stderr.split("\n")]).toEqual([1, "", [expect.stringContaining(text), ""]]);
}

describe.concurrent("plan, why, check and doctor", () => {
  test("no cluster, no permission and no such object each get one line", async ({ ns }) => {
    const real = JSON.parse(await ns.kubectl(["config", "view", "--raw", "-o=json"]));
    async function variant(name, change) {
      const config = structuredClone(real);
      change(config);
      await writeFile(join(scratch, name), JSON.stringify(config));
      return `--kubeconfig=${join(scratch, name)}`;
    }
    const port = await freePort();
    const gone = await variant("gone", ({ clusters }) =>
      Object.assign(clusters[0].cluster, { server: `https://127.0.0.1:${port}` }),
    );
    const nobody = await variant("nobody", ({ users }) => Object.assign(users[0].user, { as: "nobody" }));
    for (const command of COMMANDS) {
      await expectOneLine(trimtab([...command, gone]), "ECONNREFUSED");
      await expectOneLine(trimtab([...command, nobody]), 'User "nobody" cannot');
    }
    await expectOneLine(
      trimtab(["why", "cloneset/web", `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]),
      'CloneSet "web" not found',
    );
    await expectOneLine(trimtab(["check", "-f", "absent.yaml"]), "absent.yaml does not exist");
  });

  test("check runs as a kubectl plugin, and kubectl completes its flags", async ({ ns }) => {
    for (const name of ["kubectl-trimtab", "kubectl_complete-trimtab"]) await symlink(TRIMTAB, join(scratch, name));
    const kubectl = (args, input) =>
      run(ns.layout.kubectl, args, { input, env: { PATH: `${scratch}:${process.env.PATH}` } });
    const { code, stdout } = await kubectl(
      ["trimtab", "check", "-f", "-", "-o", "json"],
      "apiVersion: apps.kruise.io/v1beta1\nkind: ClonSet\n",
    );
    expect([code, JSON.parse(stdout).problems]).toMatchObject([2, [{ line: 2, column: 1, field: "kind" }]]);
    if (ns.server.minor >= 26)
      expect((await kubectl(["__complete", "trimtab", "plan", "--fail"])).stdout).toBe("--fail-on\n:4\n");
  });

  test.for(["check", "plan"])("%s ends at a signal, while it waits for input and while it parses", async (command) => {
    for (const [signal, send] of [
      ["SIGINT", "write"],
      ["SIGTERM", "end"],
    ]) {
      const child = spawn(process.execPath, [TRIMTAB, command, "-f", "-"], { env: { KUBECONFIG: "/nonexistent" } });
      const closed = once(child, "close");
      // It is more than a pipe holds, so the command is reading by the time that it has all been sent.
      await new Promise((resolve) => child.stdin[send]("- 1\n".repeat(400_000), resolve));
      child.kill(signal);
      expect(await closed).toEqual([null, signal]);
    }
  });

  test("bash completes commands, choices and kinds", async () => {
    const script = `trimtab() { node ${TRIMTAB} "$@"; }; eval "$(trimtab completion bash)"
      try() { COMP_WORDS=(trimtab "$@"); COMP_CWORD=$#; _trimtab; echo "\${COMPREPLY[*]}"; }
      try do; try check -o ""; try why clo`;
    expect(await succeeds(run("bash", ["-c", script]))).toBe("doctor\ntext json\ncloneset/\n");
  });

  test("a manifest in TypeScript compiles against the packed tarball, and a wrong one does not", async () => {
    const project = join(scratch, "project");
    const installed = join(project, "node_modules/trimtab");
    await mkdir(installed, { recursive: true });
    // Packing in place would run the build, under the other tests' feet.
    const copy = join(scratch, "package");
    await mkdir(copy);
    await succeeds(run("cp", ["-R", "dist", copy]));
    const { scripts: _, ...manifest } = (await import("../../package.json", { with: { type: "json" } })).default;
    await writeFile(join(copy, "package.json"), JSON.stringify(manifest));
    const tarball = (await succeeds(run("npm", ["pack", "--silent"], { cwd: copy }))).trim();
    await succeeds(run("tar", ["-xzf", join(copy, tarball), "-C", installed, "--strip-components=1"]));
    await succeeds(run("cp", ["examples/cloneset.ts", join(project, "example.mts")]));
    const all = [...new Set(KINDS.map(({ resource }) => resource.kind))].join(", ");
    const wrong = `import type { ${all} } from "trimtab/api";\nexport const spec: Partial<CloneSet["spec"]> = { replicas: "3" };`;
    await writeFile(join(project, "wrong.mts"), wrong);
    const { stdout } = await run(
      `${ROOT}node_modules/.bin/tsc`,
      ["--strict", "--noEmit", "--module", "nodenext", "example.mts", "wrong.mts"],
      { cwd: project },
    );
    expect(stdout.trim().split("\n")).toEqual([
      expect.stringMatching(/^wrong\.mts\(2,.*'string' is not assignable to type 'number/),
    ]);
  });
});
