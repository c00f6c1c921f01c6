import { build } from "esbuild";
import { beforeAll, expect, test } from "vitest";

const MAIN = "src/cli/main.ts";
const DASHBOARD = /^src\/dashboard\/|node_modules\/(@?hono|react|react-dom|uplot|wouter)\//;

let outputs;
beforeAll(async () => {
  const options = { bundle: true, splitting: true, format: "esm", platform: "node", outdir: "dist", write: false };
  ({ outputs } = (await build({ ...options, entryPoints: [MAIN], metafile: true })).metafile);
});

/** The source files in every chunk that a command can load. */
function sourcesOf(command) {
  const chunkOf = (entry) => Object.keys(outputs).find((path) => outputs[path].entryPoint === entry);
  const chunks = new Set([chunkOf(MAIN), chunkOf(`src/cli/commands/${command}.ts`)]);
  for (const chunk of chunks) {
    const { imports, entryPoint } = outputs[chunk];
    // The main chunk can load any command, but loads only the one that runs.
    for (const { path, kind, external } of imports)
      if (!external && (entryPoint !== MAIN || kind !== "dynamic-import")) chunks.add(path);
  }
  return [...chunks].flatMap((chunk) => Object.keys(outputs[chunk].inputs));
}

test.for(["manager", "daemon", "proxy"])("the %s loads none of the dashboard's code", (command) => {
  expect(sourcesOf(command).filter((path) => DASHBOARD.test(path))).toEqual([]);
});

test("the dashboard's own command does", () => {
  expect(sourcesOf("dashboard")).toEqual(
    expect.arrayContaining([expect.stringContaining("src/dashboard/"), expect.stringContaining("/hono/")]),
  );
});
