import { messageOf } from "#kube/errors";
import { type ContainerRuntime, RuntimeUnreachable } from "#workload/agent/runtime";

/** Both end each variable with a NUL, so a value may hold newlines. */
const READERS = [
  ["env", "-0"],
  ["cat", "/proc/self/environ"],
];
const LIMITS = { seconds: 3, keep: 2 ** 21 };

/** What a running container was started with, or why that cannot be read. */
export async function readEnv(runtime: ContainerRuntime, container: string): Promise<Map<string, string> | string> {
  const failures: string[] = [];
  for (const command of READERS) {
    try {
      const output = await runtime.exec({ container, command, ...LIMITS });
      if (output !== "timeout" && output.exitCode === 0 && output.stdout.length < LIMITS.keep) {
        const pairs = output.stdout.toString().split("\0");
        return new Map(pairs.map((pair) => [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)]));
      }
      failures.push(`${command[0]} ${output === "timeout" ? "timed out" : `exited with ${output.exitCode}`}`);
    } catch (error) {
      if (error instanceof RuntimeUnreachable) throw error;
      failures.push(`${command[0]}: ${messageOf(error).slice(-200)}`);
    }
  }
  return failures.join("; ");
}
