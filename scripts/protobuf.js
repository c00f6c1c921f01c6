// Generates the TypeScript for the messages of CRI and of gRPC's health check. Git ignores the result.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const program = (name) => fileURLToPath(new URL(`../node_modules/.bin/${name}`, import.meta.url));
const plugin = { local: [process.execPath, program("protoc-gen-es")], out: "generated", opt: "target=ts" };
const template = JSON.stringify({ version: "v2", plugins: [plugin] });
execFileSync(process.execPath, [program("buf"), "generate", "--template", template], {
  cwd: fileURLToPath(new URL("../src/daemon/cri", import.meta.url)),
  stdio: "inherit",
});
