/** A sandbox's manager process: its endpoints, and starting it again. */
import { expect } from "vitest";
import { launch, recordOf, stop } from "#sandbox/processes";
import { eventually } from "./cluster.ts";

/** The text at a path of its `health` or `metrics` port. */
export const served = async ({ layout }, port, path) =>
  (await fetch(`http://127.0.0.1:${(await layout.ports())[port]}${path}`)).text();

export const untilReady = (ns) => eventually(async () => expect(await served(ns, "health", "/readyz")).toBe("ok"));

/** By sandbox, the manager as `sandbox up` started it. */
const originals = new Map();

export function originalManager({ layout }) {
  if (!originals.has(layout.dir)) originals.set(layout.dir, recordOf(layout, "manager"));
  return originals.get(layout.dir);
}

/** Stops the manager within `grace` ms, and starts it with its original flags and these. */
export async function relaunchManager(ns, flags = [], grace = 10_000) {
  const original = originalManager(ns);
  await stop(ns.layout, "manager", grace);
  await launch(ns.layout, "manager", { ...original, args: [...original.args, ...flags] });
}

export async function restartManager(ns, flags, grace) {
  await relaunchManager(ns, flags, grace);
  await untilReady(ns);
}
