import { UNITED_DEPLOYMENTS, type UnitedDeployment } from "#api/united-deployment/schema";
import { referenceTo } from "#workload/owners/controllers";
import { unitedSource } from "#workload/sources";
import type { Inspector } from "#workload/status/inspector";
import { subsetNameOf } from "./members.ts";
import { unitedDeploymentViewer } from "./overview.ts";
import { SUBSET_KINDS } from "./workload-kinds.ts";

export const unitedDeploymentInspector: Inspector<UnitedDeployment> = {
  resource: UNITED_DEPLOYMENTS,
  viewer: unitedDeploymentViewer,
  listing: { source: unitedSource },
  children: () => SUBSET_KINDS.map(({ source }) => referenceTo(source.resource)),
  aboutPod(pod) {
    const name = subsetNameOf(pod);
    return name
      ? { subset: `it is in subset ${name} of a UnitedDeployment, because its workload is that subset's` }
      : {};
  },
  updates: "others' pods",
  // Another kind of template replaces the workloads, and a dry run does not show the pods of native ones.
  recreates(united, old) {
    const [before, after] = [old, united].map(({ spec }) => Object.keys(spec?.template ?? {}).join());
    return before && before !== after ? [`spec.template.${before} gives way to ${after}`] : [];
  },
};
