import { readdirSync, readFileSync } from "node:fs";
import { dirname, relative } from "node:path";
import { expect, test } from "vitest";
import { groupBy } from "#kube/lists";

const SOURCES = readdirSync("src", { recursive: true }).filter((path) => /(?<!\.test|_pb)\.tsx?$/.test(path));
const FOLDERS = groupBy(SOURCES, dirname);

test("no folder has more than 20 source files", () => {
  expect(FOLDERS.filter(([, files]) => files.length > 20).map(([folder]) => folder)).toEqual([]);
});

test("each layer's README says what its folders are for", () => {
  const unexplained = FOLDERS.map(([folder]) => folder).filter((folder) => {
    const [layer] = folder.split("/");
    const readme = readFileSync(`src/${layer}/README.md`, "utf8");
    // The folders of api/ are named after those of features/.
    return folder !== layer && layer !== "api" && !readme.includes(`\`${relative(layer, folder)}/\``);
  });
  expect(unexplained).toEqual([]);
});

test("no feature parses JSON without a limit on its nesting", () => {
  const parsing = SOURCES.filter((path) => /^(api|features|workload)\//.test(path));
  expect(parsing.filter((path) => /\bparseJson\(/.test(readFileSync(`src/${path}`, "utf8")))).toEqual([]);
});
