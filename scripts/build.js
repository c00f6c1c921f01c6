// Bundles the executable into dist/. Each command is its own chunk, so a program loads only what it runs.
import { chmodSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { evaluate } from "./evaluate.js";
import "./protobuf.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
await build({
  entryPoints: { trimtab: "src/cli/main.ts" },
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  legalComments: "linked",
  logLevel: "warning",
  // Bundled CommonJS libraries still call require() for Node's own modules.
  banner: {
    js: 'import { createRequire as __require_from } from "node:module"; const require = __require_from(import.meta.url);',
  },
});
chmodSync("dist/trimtab.js", 0o755);

const { declarations, KINDS } = await evaluate(
  'export * from "./src/api/declarations.ts"; export * from "./src/inspect/catalog.ts"',
);
writeFileSync("dist/api.d.ts", declarations(KINDS));
writeFileSync("dist/api.js", "export {};\n");

// Only `trimtab expr plot` reads dist/plot, so the cluster image leaves it out.
for (const [name, source] of Object.entries({
  "resvg.wasm": import.meta.resolve("@resvg/resvg-wasm/index_bg.wasm"),
  "resvg-README.md": new URL("README.md", import.meta.resolve("@resvg/resvg-wasm")),
  "font.ttf": import.meta.resolve("dejavu-fonts-ttf/ttf/DejaVuSansMono.ttf"),
  "font-LICENSE": import.meta.resolve("dejavu-fonts-ttf/LICENSE"),
}))
  cpSync(fileURLToPath(source), `dist/plot/${name}`);
