// Bundles the executable into dist/. Each command is its own chunk, so a program loads only what it runs.
import { chmodSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { evaluate } from "./evaluate.js";
import "./protobuf.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
const options = {
  outdir: "dist",
  bundle: true,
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
};
await build({ ...options, entryPoints: { trimtab: "src/cli/main.ts" }, splitting: true });
chmodSync("dist/trimtab.js", 0o755);

// The thread that runs users' Lua scripts shares no chunk with the rest, which therefore never loads Lua.
const SCRIPTS = "src/features/rollout/traffic/scripts";
await build({
  ...options,
  entryPoints: { "lua/worker": `${SCRIPTS}/worker.ts` },
  define: { __filename: "import.meta.filename" },
});
for (const name of ["json.lua", "sandbox.lua"]) cpSync(`${SCRIPTS}/${name}`, `dist/lua/${name}`);
for (const [name, source] of Object.entries({
  "liblua5.1.wasm": "wasmoon-lua5.1/dist/liblua5.1.wasm",
  "wasmoon-LICENSE": "wasmoon-lua5.1/LICENSE",
}))
  cpSync(fileURLToPath(import.meta.resolve(source)), `dist/lua/${name}`);
cpSync(`${SCRIPTS}/lua-LICENSE`, "dist/lua/lua-LICENSE");

// The dashboard's page. Its server serves these files and no others.
const WEB = "src/dashboard/web";
await build({
  entryPoints: [
    { in: `${WEB}/main.tsx`, out: "app" },
    { in: `${WEB}/styles/app.css`, out: "app" },
  ],
  outdir: "dist/dashboard",
  bundle: true,
  format: "esm",
  target: ["chrome123", "firefox128", "safari17.5"],
  minify: true,
  legalComments: "linked",
  logLevel: "warning",
});
for (const name of ["index.html", "icon.svg"]) cpSync(`${WEB}/${name}`, `dist/dashboard/${name}`);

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
