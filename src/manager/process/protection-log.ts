import { appendFileSync, createWriteStream, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "#kube/errors";
import type { Flag, Settings } from "#runtime/context";
import type { Logger } from "#runtime/telemetry/log";

/** A disk that has stopped taking lines must not fill the memory. */
const MOST_UNWRITTEN_BYTES = 1 << 20;

export const PROTECTION_LOG_PATH: Flag = {
  name: "protection-log-path",
  description:
    "folder of protection.log, which gets a line for each refusal by a budget or a deletion label; the default only if it exists",
  default: "/log",
};

/** Appends records as JSON lines. A log that was asked for must be writable at the start. Losing it later affects no verdict. */
export function protectionLog(flags: Settings["flags"], log: Logger): ((record: object) => void) | undefined {
  const folder = String(flags[PROTECTION_LOG_PATH.name] ?? "");
  if (folder === "" || (folder === PROTECTION_LOG_PATH.default && !existsSync(folder))) return undefined;
  const path = join(folder, "protection.log");
  try {
    if (folder !== PROTECTION_LOG_PATH.default) {
      mkdirSync(folder, { recursive: true });
      appendFileSync(path, "");
    }
  } catch (cause) {
    throw new Error(`--${PROTECTION_LOG_PATH.name}: cannot write ${path}`, { cause });
  }
  const file = createWriteStream(path, { flags: "a" });
  file.on("error", (error) => log.warn({ folder, error: messageOf(error) }, "cannot write the protection log"));
  return (record) => {
    if (file.writable && file.writableLength < MOST_UNWRITTEN_BYTES) file.write(`${JSON.stringify(record)}\n`);
  };
}
