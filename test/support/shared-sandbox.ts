import { startSandbox } from "./sandbox.ts";

/** One sandbox for all tests that keep to a namespace of their own and leave its processes alone. */
export default async function setup(project) {
  const { layout, stop } = await startSandbox();
  project.provide("sandbox", layout.dir);
  return stop;
}
