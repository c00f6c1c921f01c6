import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { chartFiles } from "./chart.ts";

test.for(Object.entries(chartFiles()))("chart/%s follows from the features", ([path, content]) => {
  const committed = readFileSync(new URL(`../../../chart/${path}`, import.meta.url), "utf8");
  expect(committed === content, `chart/${path} is stale: run \`npm run generate\``).toBe(true);
});

test("no CRD has an empty list or map that the server would drop, which a second apply would then conflict on", () => {
  expect(chartFiles()["templates/generated/crds.yaml"]).not.toMatch(/(properties|required): (\{\}|\[\])/);
});
