import { FEATURES } from "../manager/features.ts";
import { runManager } from "../manager/manager.ts";
import { declareOptions, readOptions } from "../manager/options.ts";
import type { Declare } from "./invocation.ts";

export const declare: Declare = (command, { env, signal }) => {
  declareOptions(command, FEATURES)
    .addHelpText(
      "after",
      "\nExample, outside the cluster:\n  trimtab manager --kubeconfig ./kubeconfig --webhook-host 127.0.0.1 --install",
    )
    .action(() => runManager(FEATURES, readOptions(command, FEATURES, env), env, signal));
};
