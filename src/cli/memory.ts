import { setFlagsFromString } from "node:v8";

/**
 * By default V8 lets a heap grow to four times what it holds before it collects, and its nursery to 48 MiB. Optimising
 * the HTTP parser's WebAssembly takes 30 MiB more for a moment. These trade some CPU during a list for that memory. A
 * nursery so small is collected fastest by one thread.
 */
const FRUGAL = [
  "--heap-growing-percent=50",
  "--semi-space-growth-factor=1",
  "--liftoff-only",
  "--no-parallel-scavenge",
];

/** For a program that runs for long and holds every pod. */
export function saveMemory(): void {
  for (const flag of FRUGAL) setFlagsFromString(flag);
}
