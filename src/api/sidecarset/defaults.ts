/** Exactly OpenKruise's defaults: one more in a container would change its hashes. */

import { jsonCopy } from "#kube/json";
import { defaultContainers, defaultVolumes, fill, objectsAt, pullPolicyByTag } from "../template-defaults.ts";
import { DEFAULT_HISTORY_LIMIT } from "../workload.ts";
import type { SidecarSetSpec } from "./schema.ts";
import { LISTS } from "./settings.ts";

/** The part of a spec that a revision holds. */
export type Content = Pick<
  SidecarSetSpec,
  "containers" | "initContainers" | "volumes" | "imagePullSecrets" | "patchPodMetadata"
>;

export function withContentDefaults<C extends Content>(content: C, old?: Content): C {
  const copy = jsonCopy(content);
  for (const list of LISTS) {
    const sidecars = objectsAt(copy, list);
    const podInjectPolicy = list === "containers" ? "BeforeAppContainer" : "AfterAppContainer";
    defaultContainers(sidecars, ["livenessProbe", "readinessProbe"]);
    fill(sidecars, { podInjectPolicy, upgradeStrategy: {}, shareVolumePolicy: {}, resources: {} });
    fill(objectsAt(sidecars, "upgradeStrategy"), { upgradeType: "ColdUpgrade" });
    fill(objectsAt(sidecars, "shareVolumePolicy"), { type: "disabled" });
    fill(objectsAt(sidecars, "transferEnv.sourceContainerNameFrom.fieldRef"), { apiVersion: "v1" });
    for (const sidecar of sidecars) {
      // A policy that followed the tag would turn a change of image into one that needs new pods.
      const stored = old?.[list]?.find(({ name }) => name === sidecar.name)?.imagePullPolicy;
      fill([sidecar], { imagePullPolicy: stored || pullPolicyByTag(sidecar.image) });
    }
    for (const side of ["limits", "requests"]) {
      for (const amounts of objectsAt(sidecars, `resourcesPolicy.resourcesExpr.${side}`))
        for (const [name, value] of Object.entries(amounts)) if (typeof value === "number") amounts[name] = `${value}`;
    }
  }
  defaultVolumes(objectsAt(copy, "volumes"));
  fill(objectsAt(copy, "patchPodMetadata"), { patchPolicy: "Retain" });
  return copy;
}

export function withSpecDefaults(spec: SidecarSetSpec, old?: SidecarSetSpec): SidecarSetSpec {
  const { type, maxUnavailable = 1, partition = 0 } = spec.updateStrategy ?? {};
  return {
    ...withContentDefaults(spec, old),
    updateStrategy: { ...spec.updateStrategy, type: type || "RollingUpdate", maxUnavailable, partition },
    revisionHistoryLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
  };
}
