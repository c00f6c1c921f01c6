import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";

/** The exports of some TypeScript, whose imports start from the working folder. Node.js 20 cannot load it directly. */
export async function evaluate(contents) {
  const scratch = mkdtempSync(join(tmpdir(), "trimtab-generate-"));
  try {
    const outfile = join(scratch, "bundle.cjs");
    await build({ stdin: { contents, resolveDir: "." }, outfile, bundle: true, platform: "node", logLevel: "warning" });
    return createRequire(import.meta.url)(outfile);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
