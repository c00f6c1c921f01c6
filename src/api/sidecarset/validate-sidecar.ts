/** The rules for the fields that a sidecar has beyond a container's. The API server judges the rest. */
import { messageOf } from "#kube/errors";
import { COMPUTE_RESOURCES } from "#kube/pod-resources";
import { forbidden, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { compile } from "./expression/evaluate.ts";
import type { ResourcesPolicy, Sidecar, Transfer } from "./schema.ts";
import { isHot, isNative, metadataPath } from "./settings.ts";

export const SIDES = ["limits", "requests"] as const;

function unlessItCompiles(field: string, value: unknown, what: string, compiler: (text: string) => unknown): Problem[] {
  if (value === undefined || value === "") return [];
  if (typeof value !== "string") return [invalid(field, value, "must be text or a number")];
  try {
    compiler(value);
    return [];
  } catch (error) {
    return [invalid(field, value, `invalid ${what}: ${messageOf(error)}`)];
  }
}

function policyProblems(field: string, policy: ResourcesPolicy): Problem[] {
  const { resourcesExpr } = policy;
  return problemsOf(
    !(resourcesExpr.limits || resourcesExpr.requests) && required(`${field}.resourcesExpr`, "set limits or requests"),
    SIDES.flatMap((side) =>
      COMPUTE_RESOURCES.flatMap((name) =>
        unlessItCompiles(`${field}.resourcesExpr.${side}.${name}`, resourcesExpr[side]?.[name], "expression", (text) =>
          compile(text, name),
        ),
      ),
    ),
  );
}

function transferProblems(field: string, { sourceContainerNameFrom: from }: Transfer): Problem[] {
  const path = from?.fieldRef?.fieldPath;
  if (!from || (path !== undefined && metadataPath(path))) return [];
  const at = `${field}.sourceContainerNameFrom.fieldRef`;
  return path === undefined
    ? [required(at)]
    : [invalid(`${at}.fieldPath`, path, "must be metadata.labels['key'] or metadata.annotations['key']")];
}

function hotProblems(field: string, sidecar: Sidecar, ends: boolean): Problem[] {
  const empty = sidecar.upgradeStrategy?.hotUpgradeEmptyImage;
  const emptyField = `${field}.upgradeStrategy.hotUpgradeEmptyImage`;
  if (ends) return [forbidden(`${field}.upgradeStrategy.upgradeType`, "an ordinary init container cannot be hot")];
  return problemsOf(
    !empty?.trim() && required(emptyField, "the idle twin needs an image"),
    sidecar.name?.length > 61 && invalid(`${field}.name`, sidecar.name, "leave room for -1: 61 characters"),
  );
}

export function sidecarProblems(field: string, sidecar: Sidecar, init: boolean): Problem[] {
  const { resourcesPolicy: policy, resources } = sidecar;
  const ends = init && !isNative(sidecar);
  const fixed = Object.keys({ ...resources?.limits, ...resources?.requests }).length > 0;
  const choice = (path: string, value: string | undefined, ...allowed: string[]): Problem[] =>
    unlessOneOf(`${field}.${path}`, value || undefined, allowed);
  return problemsOf(
    choice("podInjectPolicy", sidecar.podInjectPolicy, "BeforeAppContainer", "AfterAppContainer"),
    choice("shareVolumePolicy.type", sidecar.shareVolumePolicy?.type, "enabled", "disabled"),
    choice("shareVolumeDevicePolicy.type", sidecar.shareVolumeDevicePolicy?.type, "enabled", "disabled"),
    choice("upgradeStrategy.upgradeType", sidecar.upgradeStrategy?.upgradeType, "ColdUpgrade", "HotUpgrade"),
    isHot(sidecar) && hotProblems(field, sidecar, ends),
    (sidecar.transferEnv ?? []).flatMap((transfer, i) => transferProblems(`${field}.transferEnv[${i}]`, transfer)),
    policy && fixed && forbidden(`${field}.resourcesPolicy`, "set either resources or resourcesPolicy"),
    policy && ends && forbidden(`${field}.resourcesPolicy`, "an init container needs restartPolicy: Always"),
    policy && policyProblems(`${field}.resourcesPolicy`, policy),
  );
}
