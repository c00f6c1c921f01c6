import { Layout } from "#sandbox/layout";
import { run, succeeds } from "../../support/run.ts";
import { REGISTRY } from "./machines.ts";

if (!process.env.TEST_NODES_DIR) throw new Error("run this suite with `npm run test:nodes`");
export const layout = new Layout(process.env.TEST_NODES_DIR);
export const IMAGE = { repository: `${REGISTRY}/trimtab`, tag: "test" };
export const IMAGE_VALUES = Object.entries(IMAGE).map(([name, value]) => `--set=manager.image.${name}=${value}`);

/** Resolves with `{ code, stdout, stderr }`. */
export const helm = (...args) =>
  run("helm", args, { env: { KUBECONFIG: layout.kubeconfig, HOME: layout.state("helm") } });

export const VALUES = [...IMAGE_VALUES, "--values=chart/values-sandbox.yaml"];

/** `install` or `upgrade`, with the sandbox's gates. */
export const release = (verb, ...flags) => succeeds(helm(verb, "trimtab", "./chart", "--wait", ...VALUES, ...flags));
