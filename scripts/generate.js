// Writes the parts of the chart that follow from the list of features, the manual's table of gates, and the schemas
// of Kubernetes' own types.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { builtinSchemas } from "./builtin-schemas.js";
import { evaluate } from "./evaluate.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
writeFileSync("src/api/builtin.generated.json", builtinSchemas());
const { chartFiles, gatesPage } = await evaluate(
  'export * from "./src/manager/install/chart.ts"; export * from "./src/manager/install/gate-table.ts"',
);
writeFileSync("docs/feature-gates.md", gatesPage(readFileSync("chart/values.yaml", "utf8")));
for (const [path, content] of Object.entries(chartFiles())) {
  mkdirSync(dirname(join("chart", path)), { recursive: true });
  writeFileSync(join("chart", path), String(content));
}
