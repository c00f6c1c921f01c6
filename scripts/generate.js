// Writes the parts of the chart that follow from the list of features.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const scratch = mkdtempSync(join(tmpdir(), "trimtab-generate-"));
try {
  const outfile = join(scratch, "chart.cjs");
  await build({ entryPoints: ["src/manager/chart.ts"], outfile, bundle: true, platform: "node", logLevel: "warning" });
  for (const [path, content] of Object.entries(createRequire(import.meta.url)(outfile).chartFiles())) {
    mkdirSync(dirname(join("chart", path)), { recursive: true });
    writeFileSync(join("chart", path), String(content));
  }
} finally {
  rmSync(scratch, { recursive: true });
}
