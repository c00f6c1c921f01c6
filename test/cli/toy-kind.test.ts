/** Adding a kind takes its schema, one folder and two list entries. `toy-kind/` has the schema and the folder. */
import { cp, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { SERVICE_ACCOUNTS } from "#kube/resource";
import { Layout } from "#sandbox/layout";
import { eventually, Namespace } from "../support/cluster.ts";
import { BUILDS, ROOT, run, succeeds } from "../support/run.ts";
import { keepManagersSeats } from "../support/sandbox.ts";

async function addToList(file, list, name, from) {
  const text = await readFile(file, "utf8");
  const listed = text.replace(new RegExp(`export const ${list}.*= \\[`), `$&\n  ${name},`);
  await writeFile(file, `import { ${name} } from "${from}";\n${listed}`);
}

/** Builds a copy of the project that has the toy kind, and resolves with the function that runs its executable. */
async function buildWithToy(dir) {
  for (const name of ["package.json", "tsconfig.json", "src", "scripts"])
    await cp(join(ROOT, name), join(dir, name), { recursive: true });
  await symlink(join(ROOT, "node_modules"), join(dir, "node_modules"));
  await cp(join(ROOT, "test/cli/toy-kind"), join(dir, "src"), { recursive: true });
  await addToList(join(dir, "src/manager/features.ts"), "FEATURES", "greeting", "#features/greeting/feature");
  await addToList(join(dir, "src/inspect/catalog.ts"), "INSPECTORS", "greetingInspector", "#features/greeting/inspect");
  await succeeds(run(process.execPath, ["scripts/build.js"], { cwd: dir }));
  await succeeds(run(join(ROOT, "node_modules/.bin/tsc"), [], { cwd: dir }));
  return (args, input) => run(process.execPath, [join(dir, "dist/trimtab.js"), ...args], { input });
}

test("a toy kind gets a CRD, RBAC, admission, check, status and why", BUILDS, async () => {
  const dir = await mkdtemp(join(tmpdir(), "trimtab-test-"));
  onTestFinished(() => rm(dir, { recursive: true }));
  const trimtab = await buildWithToy(dir);

  const manifests = parseAllDocuments(await succeeds(trimtab(["manifests"]))).map((each) => each.toJS());
  const named = (name) => manifests.find(({ metadata }) => metadata.name === name);
  expect(named("greetings.example.com").spec.versions[0].schema.openAPIV3Schema.properties.spec.required).toEqual([
    "words",
  ]);
  expect(named("kruise-manager-role").rules).toContainEqual({
    apiGroups: ["example.com"],
    resources: ["greetings/status"],
    verbs: ["patch"],
  });

  const greeting = (spec) => ({ apiVersion: "example.com/v1", kind: "Greeting", metadata: { name: "hello" }, spec });
  const checked = await trimtab(["check", "-f", "-"], JSON.stringify(greeting({ word: "Ahoy" })));
  expect(checked.stdout).toContain('spec.word: unknown field; did you mean "words"?');

  const layout = new Layout(join(dir, "sandbox"));
  onTestFinished(() => trimtab(["sandbox", "down", `--dir=${layout.dir}`]));
  await succeeds(trimtab(["sandbox", "up", "--nodes=0", `--dir=${layout.dir}`]));
  await keepManagersSeats(layout);
  const ns = await Namespace.create(layout);
  onTestFinished(() => ns.close());
  const apply = (spec) => ns.kubectl(["apply", "-f", "-"], greeting(spec));
  const ask = (command) => trimtab([command, "greeting/hello", "-n", ns.name, `--kubeconfig=${layout.kubeconfig}`]);

  await expect(apply({ words: "" })).rejects.toThrow("spec.words: Required value");
  await apply({ words: "Ahoy", draft: true });
  expect(await ask("why")).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/it is a draft.*To unblock: set spec.draft to false/s),
  });
  expect(await succeeds(ask("status"))).toMatch(/Ahoy.*0\/1 published.*Nobody can read it yet/s);

  await apply({ words: "Ahoy", draft: false });
  await eventually(async () => expect(await succeeds(ask("status"))).toContain("Everyone can read it."));
  expect((await ns.get(SERVICE_ACCOUNTS, "hello")).metadata.annotations).toEqual({ greeting: "Ahoy" });
  expect((await ask("why")).code).toBe(0);
});
