import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, succeeds, trimtab } from "../support/run.ts";

const CURVE = "min(max(max(max(0.5,0.5*cpu),cpu-1.0),cpu-1.0),3.0)";
const PLOT = ["expr", "plot", CURVE, "--var", "cpu", "--min", "0", "--max", "10500m"];

test.for([
  [["fit", "[[0,0.5], [1,0.5], [2,1], [3,2], [4,3], [5,3]]", "-v", "cpu"], CURVE],
  [["eval", CURVE, "--cpu", "2500m"], "1500m"],
  [["eval", "-cpu+4", "--cpu", "1500m"], "2500m"],
  [["eval", "memory/4", "--memory=3Gi"], "768Mi"],
  [["plot", "memory/4", "--validate"], "Valid for memory from 0 to 16Gi."],
])("expr %j prints its answer", async ([args, printed]) => {
  expect(await succeeds(trimtab(["expr", ...args]))).toBe(`${printed}\n`);
});

test.for([
  [["fit", "[[1,1],[1,2]]"], 2, "two points have x = 1"],
  [["eval", "cpu*250m", "--cpu=1"], 1, "by a quantity\n  cpu*250m\n     ^\n"],
  [["eval", "cpu/2"], 1, "give --cpu"],
  [["plot", "3-cpu"], 1, "at cpu = 3001m: the result is negative"],
  // The dip is narrower than the distance between two samples.
  [["plot", "max(5000m-cpu,cpu-5002m)"], 1, "at cpu = 5001m: the result is negative"],
  [["plot", "cpu", "--output=plot.gif"], 1, ".png or .svg"],
])("expr %j is refused", async ([args, code, message]) => {
  expect(await trimtab(["expr", ...args])).toEqual({ code, stdout: "", stderr: expect.stringContaining(message) });
});

test("a plot in the terminal has both axes and a line", async () => {
  const chart = await succeeds(trimtab(PLOT));
  expect(chart).toMatch(/cpu of the sidecar \(cores\)\n[^]*\n {2}3 ┤ +\S*⠤{30}[^]*cpu of the targets \(cores\)/);
});

test("a plot is written as SVG, and as the PNG that the manual shows", async () => {
  const dir = await mkdtemp(join(tmpdir(), "trimtab-plot-"));
  onTestFinished(() => rm(dir, { recursive: true }));
  for (const name of ["plot.png", "plot.svg"]) await succeeds(trimtab([...PLOT, "--output", join(dir, name)]));
  expect(await readFile(join(dir, "plot.svg"), "utf8")).toContain(">cpu of the targets (cores)</text>");
  const shown = await readFile(join(ROOT, "docs/images/expr-plot.png"));
  expect(shown.equals(await readFile(join(dir, "plot.png")))).toBe(true);
});
