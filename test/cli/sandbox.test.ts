import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test as base, expect, inject } from "vitest";
import { Layout } from "#sandbox/layout";
import { recordOf } from "#sandbox/processes";
import { eventually } from "../support/cluster.ts";
import { signIn } from "../support/dashboard-client.ts";
import { BUILDS, ROOT, run, start, succeeds, TRIMTAB, trimtab } from "../support/run.ts";

const test = base.extend({
  dir: async ({ task: _ }, use) => {
    const dir = await mkdtemp(join(tmpdir(), "trimtab-test-"));
    await use(dir);
    await trimtab(["sandbox", "down", `--dir=${dir}`]);
    await rm(dir, { recursive: true });
  },
});

async function processesIn(dir) {
  return (await succeeds(run("ps", ["-axww", "-o", "args="]))).split("\n").filter((line) => line.includes(dir));
}

/** An installed package has none of this checkout's files or libraries to fall back on. */
async function expectDashboard(app, kubeconfig) {
  const args = ["dashboard", "--no-open", `--kubeconfig=${kubeconfig}`, "--namespace=kube-public"];
  const { child, output, ended } = start(join(app, "node_modules/.bin/trimtab"), args, { cwd: app });
  try {
    await eventually(() => expect(child.exitCode !== null || output.stdout.includes("\n")).toBe(true));
    expect(output.stdout, output.stderr).toMatch(/^http:/);
    const get = await signIn(output.stdout.split("\n")[0]);
    const assets = (await (await get("/")).text()).match(/\/assets\/[\w.]+/g);
    expect(assets).toEqual(expect.arrayContaining(["/assets/app.js", "/assets/app.css"]));
    for (const path of assets) expect([path, (await get(path)).status]).toEqual([path, 200]);
    expect(await (await get("/assets/app.js")).text()).toContain("/api/overview");
    expect(await (await get("/api/overview")).json()).toMatchObject({ whole: true, rows: [], warnings: [] });
  } finally {
    child.kill();
    await ended;
  }
}

test("installed from a git repository, it builds itself and serves the dashboard", BUILDS, async ({ dir }) => {
  const [source, app] = [join(dir, "source"), join(dir, "app")];
  await mkdir(source);
  await succeeds(
    run("cp", ["-R", "package.json", "package-lock.json", ".npmrc", ".gitignore", "src", "scripts", source]),
  );
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"];
  for (const args of [
    ["init", "-q"],
    ["add", "."],
    [...author, "commit", "-qm", "Test"],
  ])
    await succeeds(run("git", args, { cwd: source }));
  await succeeds(run("npm", ["install", "--prefer-offline", "--no-audit", `--prefix=${app}`, `git+file://${source}`]));
  await rm(source, { recursive: true });
  await expectDashboard(app, new Layout(inject("sandbox")).kubeconfig);
});

test(
  "installed from the tarball, a second sandbox runs beside the first and leaves nothing behind",
  BUILDS,
  async ({ dir }) => {
    const source = join(dir, "source");
    await mkdir(source);
    // Packing builds, and other tests are running this checkout's build.
    await succeeds(run("cp", ["-R", "package.json", "src", "scripts", source]));
    await symlink(join(ROOT, "node_modules"), join(source, "node_modules"));
    const tarball = (await succeeds(run("npm", ["pack", "--silent"], { cwd: source }))).trim().split("\n").at(-1);
    await succeeds(run("npm", ["install", "--offline", `--prefix=${join(dir, "app")}`, join(source, tarball)]));
    await rm(source, { recursive: true });
    const installed = (args) =>
      run(join(dir, "app/node_modules/.bin/kubectl-trimtab"), ["sandbox", ...args, `--dir=${dir}`], { cwd: dir });

    const plot = ["expr", "plot", "cpu/4", "--output=plot.png"];
    await succeeds(run(join(dir, "app/node_modules/.bin/trimtab"), plot, { cwd: dir }));
    expect(await readFile(join(dir, "plot.png"), "latin1")).toMatch(/^.PNG/);
    expect(await succeeds(installed(["up", "--nodes=0"]))).toContain(`export KUBECONFIG=${dir}/kubeconfig`);
    const kubectl = [`--kubeconfig=${dir}/kubeconfig`, `--cache-dir=${dir}/cache`];
    expect(await succeeds(run(`${dir}/bin/kubectl`, [...kubectl, "get", "nodes,clonesets", "-o", "name"]))).toBe("");
    expect(await readFile(`${dir}/manager.pid`, "utf8")).toMatch(/^\d+\n$/);
    await expectDashboard(join(dir, "app"), `${dir}/kubeconfig`);
    expect((await installed(["up"])).stderr).toContain("already running");
    await succeeds(installed(["down"]));
    expect(await processesIn(dir)).toEqual([]);
    expect(["kubeconfig", "state", "logs/manager.log", "app"].map((name) => existsSync(join(dir, name)))).toEqual([
      false,
      false,
      true,
      true,
    ]);
  },
);

test("Ctrl-C during the start leaves no process", async ({ dir }) => {
  const up = start(process.execPath, [TRIMTAB, "sandbox", "up", `--dir=${dir}`]);
  await eventually(() => expect(existsSync(join(dir, "kube-apiserver.pid"))).toBe(true));
  up.child.kill("SIGINT");
  expect((await up.ended).code).toBe(130);
  expect(await processesIn(dir)).toEqual([]);
});

test("a failed start shows the log of the program that ended, and leaves no process", async ({ dir }) => {
  const shared = new Layout(inject("sandbox"));
  const programs = join(dir, "programs");
  await mkdir(programs);
  for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler"])
    await symlink(recordOf(shared, name).command, join(programs, name));
  await symlink(shared.kubectl, join(programs, "kubectl"));
  await writeFile(join(programs, "etcd"), "#!/bin/sh\necho the disk is full; exit 1\n", { mode: 0o755 });
  const { code, stderr } = await trimtab(["sandbox", "up", `--dir=${dir}`, `--bin-dir=${programs}`]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/etcd ended while.*\nthe disk is full/)]);
  expect(await processesIn(dir)).toEqual([]);
});

test.for([
  ["in a new folder", {}],
  ["beside a sandbox.json of the user's", { "sandbox.json": '{"ports":[80]}' }],
  ["where a sandbox once ran", { "sandbox.json": '{"ports":{"etcdPeer":12000}}' }],
])("files that are not a sandbox's are never overwritten or removed, %s", async ([, others], { dir }) => {
  const files = Object.entries({ ...others, kubeconfig: "mine", "state/terraform.tfstate": "mine" });
  await mkdir(join(dir, "state"));
  for (const [name, text] of files) await writeFile(join(dir, name), text);
  expect((await trimtab(["sandbox", "up", `--dir=${dir}`])).stderr).toContain("is not a sandbox's");
  await succeeds(trimtab(["sandbox", "down", `--dir=${dir}`]));
  for (const [name, text] of files) expect(await readFile(join(dir, name), "utf8")).toBe(text);
});

test.for(["--nodes=many", "--feature-gates=Unknown=true"])(
  "after a start that fails on %s, the shell's kubectl reaches no cluster",
  async (flag, { dir }) => {
    const script = 'KUBECONFIG=production; eval "$("$@")"; echo "$? $KUBECONFIG"';
    const up = [process.execPath, TRIMTAB, "sandbox", "up", `--dir=${dir}`, flag];
    expect((await run("bash", ["-c", script, "bash", ...up])).stdout).toBe("1 /dev/null\n");
  },
);
