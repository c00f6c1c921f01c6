import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { jsonLogger } from "#runtime/telemetry/log";
import { protectionLog } from "./protection-log.ts";

const open = (folder) => protectionLog({ "protection-log-path": folder }, jsonLogger("silent"));

test("a folder that was asked for is made, or else the manager does not start", async () => {
  const scratch = mkdtempSync(join(tmpdir(), "trimtab-log-"));
  onTestFinished(() => rmSync(scratch, { recursive: true }));
  open(join(scratch, "new"))({ Name: "web" });
  await expect.poll(() => readFile(join(scratch, "new/protection.log"), "utf8")).toBe('{"Name":"web"}\n');
  writeFileSync(join(scratch, "file"), "");
  expect(() => open(join(scratch, "file"))).toThrow("--protection-log-path: cannot write");
  expect([open(""), existsSync("protection.log")]).toEqual([undefined, false]);
});
