// Writes the parts of the chart that follow from the list of features, and the schemas of Kubernetes' own types.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { builtinSchemas } from "./builtin-schemas.js";
import { evaluate } from "./evaluate.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
writeFileSync("src/api/builtin.generated.json", builtinSchemas());
const { chartFiles } = await evaluate('export * from "./src/manager/install/chart.ts"');
for (const [path, content] of Object.entries(chartFiles())) {
  mkdirSync(dirname(join("chart", path)), { recursive: true });
  writeFileSync(join("chart", path), String(content));
}
