// Runs the fault simulation; docs/simulation.md has the flags. It is bundled first: Node 20 cannot run TypeScript.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const text = { type: "string" };
const { values } = parseArgs({
  options: {
    scenario: text,
    seed: text,
    seeds: text,
    first: text,
    jobs: text,
    without: text,
    "all-features": { type: "boolean" },
    "keep-going": { type: "boolean" },
  },
});

function number(name, fallback) {
  if (values[name] !== undefined && !/^\d+$/.test(values[name])) throw new Error(`--${name} must be a whole number`);
  return values[name] === undefined ? fallback : Number(values[name]);
}

/** Builds the product with one safeguard cut out, to show that the simulation notices. */
function without(part) {
  const cut = JSON.parse(readFileSync("test/simulation/sabotage.json", "utf8"))[part];
  const source = cut && readFileSync(cut.file, "utf8");
  if (!source?.includes(cut.find)) throw new Error(`test/simulation/sabotage.json has no working entry for "${part}"`);
  const load = ({ path }) =>
    path === resolve(cut.file) ? { contents: source.replace(cut.find, cut.replace), loader: "ts" } : undefined;
  return { name: "without", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) };
}

const folder = mkdtempSync(join(tmpdir(), "trimtab-simulation-"));
try {
  const outfile = join(folder, "simulation.cjs");
  const contents = `import { simulate } from "./test/simulation/main.ts";
    simulate(JSON.parse(process.argv[2])).then((passed) => (process.exitCode = passed ? 0 : 1));`;
  const plugins = values.without ? [without(values.without)] : [];
  await build({
    stdin: { contents, resolveDir: "." },
    outfile,
    bundle: true,
    platform: "node",
    target: "node20",
    logLevel: "error",
    plugins,
  });
  const trace = values.seed !== undefined;
  const stride = trace ? 1 : Math.max(number("jobs", availableParallelism()), 1);
  const job = {
    scenario: values.scenario,
    first: number("seed", number("first", 1)),
    seeds: trace ? 1 : number("seeds"),
    stride,
    trace,
    keepGoing: values["keep-going"],
  };
  const workers = Array.from({ length: stride }, (_, offset) =>
    fork(outfile, [JSON.stringify({ ...job, offset, allFeatures: values["all-features"] })], {
      execArgv: ["--max-semi-space-size=64"],
    }),
  );
  const ends = workers.map(async (worker) => {
    if ((await once(worker, "exit"))[0] === 0) return;
    process.exitCode = 1;
    if (!job.keepGoing) for (const other of workers) other.kill();
  });
  await Promise.all(ends);
} finally {
  rmSync(folder, { recursive: true });
}
