import { stringify } from "yaml";
import { FEATURES } from "../manager/features.ts";
import { manifests } from "../manager/manifests.ts";
import { NAMES } from "../manager/names.ts";
import { crds } from "../manager/webhook-manifests.ts";
import type { Declare } from "./invocation.ts";

export const declare: Declare = (command, { out }) => {
  command
    .option("--crds", "print only the CustomResourceDefinitions")
    .option("-n, --namespace <name>", "the manager's namespace", NAMES.namespace)
    .action((options: { crds?: boolean; namespace: string }) => {
      const objects = options.crds
        ? crds(FEATURES, { namespace: options.namespace })
        : manifests(FEATURES, options.namespace);
      // kubectl reads YAML 1.1, in which words such as `on` and `no` need quotes.
      out.write(
        objects
          .map((object) => stringify(object, { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 }))
          .join("---\n"),
      );
    });
};
