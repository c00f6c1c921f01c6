import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const TRIMTAB = `${ROOT}dist/trimtab.js`;

/** The options of a test that builds the product. That is all CPU work, and takes minutes beside other suites. */
export const BUILDS = { timeout: 600_000 };

/** Starts a program. Nothing that it runs can find the default kubeconfig. */
export function start(command, args, { env = {}, input = "", cwd = ROOT } = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, KUBECONFIG: "/nonexistent/kubeconfig", ...env } });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (chunk) => (output.stdout += chunk));
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  child.stdin.on("error", () => undefined).end(input);
  const ended = new Promise((resolve, reject) =>
    child.on("error", reject).on("close", (code) => resolve({ ...output, code })),
  );
  return { child, output, ended };
}

/** Resolves with `{ code, stdout, stderr }`, whatever the code. */
export const run = (command, args, options) => start(command, args, options).ended;

export const trimtab = (args, options) => run(process.execPath, [TRIMTAB, ...args], options);

/** The standard output of a run that must succeed. */
export async function succeeds(running) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(`exit code ${code}: ${stderr}${stdout}`);
  return stdout;
}
