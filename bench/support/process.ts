/** What Linux knows about a process. Both are undefined without a process id. */
import { readFileSync } from "node:fs";

export function cpuSeconds(pid) {
  if (!pid) return undefined;
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** `VmHWM` is the peak of resident memory, and `VmRSS` the present. */
export function mebibytes(pid, field = "VmHWM") {
  if (!pid) return undefined;
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Math.round(Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)[1]) / 1024);
}

export const round = (value) => (Number.isFinite(value) ? Number(value.toPrecision(3)) : undefined);
export const percentile = (values, share) => round(values.toSorted((a, b) => a - b)[Math.floor(values.length * share)]);
export const report = (figures) => process.stdout.write(`${JSON.stringify(figures)}\n`);
