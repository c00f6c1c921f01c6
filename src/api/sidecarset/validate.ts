/** The rules that need only the object. Those that need the cluster are in the feature's admission. */

import { intOrPercentProblems, scaled } from "#kube/int-or-percent";
import { mergeJsonText } from "#kube/json-text";
import { isLabelKey, isLabelValue } from "#kube/objects";
import { forbidden, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import type { FieldPattern } from "#kube/regex";
import { nonEmptySelectorProblems } from "#kube/selector";
import { ANNOTATION, LABEL } from "../keys.ts";
import { priorityProblems, scatterProblems } from "../workload.ts";
import type { Sidecar, SidecarSet, SidecarSetSpec } from "./schema.ts";
import {
  baseOf,
  isCanary,
  isHot,
  isNative,
  isRolling,
  LISTS,
  pinOf,
  twinsOf,
  upgradesNativeSidecars,
} from "./settings.ts";
import { sidecarProblems } from "./validate-sidecar.ts";

const STRATEGY = "spec.updateStrategy";
export const BASE_FIELD = `metadata.annotations[${ANNOTATION.sidecarBase}]`;

export function sidecarsIn(spec: SidecarSetSpec): { field: string; sidecar: Sidecar; init: boolean }[] {
  return LISTS.flatMap((list) =>
    (spec[list] ?? []).map((sidecar, i) => ({ field: `spec.${list}[${i}]`, sidecar, init: list !== "containers" })),
  );
}

export function patchesIn(spec: SidecarSetSpec): { field: string; key: string; value: string; policy: string }[] {
  return (spec.patchPodMetadata ?? []).flatMap(({ annotations = {}, patchPolicy }, i) =>
    Object.entries(annotations).map(([key, value]) => {
      return { field: `spec.patchPodMetadata[${i}].annotations`, key, value, policy: patchPolicy || "Retain" };
    }),
  );
}

function strategyProblems(spec: SidecarSetSpec): Problem[] {
  const { type, selector, partition, maxUnavailable, priorityStrategy, scatterStrategy } = spec.updateStrategy ?? {};
  if (!isRolling(spec)) return unlessOneOf(`${STRATEGY}.type`, type, ["RollingUpdate", "NotUpdate"]);
  return problemsOf(
    selector && nonEmptySelectorProblems(`${STRATEGY}.selector`, selector),
    selector && (partition ?? 0) !== 0 && forbidden(`${STRATEGY}.partition`, "set selector or partition"),
    intOrPercentProblems(`${STRATEGY}.partition`, partition),
    intOrPercentProblems(`${STRATEGY}.maxUnavailable`, maxUnavailable),
    scaled(maxUnavailable, 100, "up") === 0 &&
      invalid(`${STRATEGY}.maxUnavailable`, maxUnavailable, "no ready pod would be upgraded; use paused for that"),
    priorityProblems(`${STRATEGY}.priorityStrategy`, priorityStrategy),
    scatterProblems(`${STRATEGY}.scatterStrategy`, scatterStrategy),
  );
}

function patchProblems(spec: SidecarSetSpec): Problem[] {
  const seen = new Set<string>();
  return [
    ...(spec.patchPodMetadata ?? []).flatMap(({ annotations = {}, patchPolicy }, i) =>
      problemsOf(
        !(Object.keys(annotations).length > 0) && required(`spec.patchPodMetadata[${i}].annotations`),
        unlessOneOf(`spec.patchPodMetadata[${i}].patchPolicy`, patchPolicy, ["Retain", "Overwrite", "MergePatchJson"]),
      ),
    ),
    ...patchesIn(spec).flatMap(({ field, key, value, policy }) => {
      if (seen.has(key)) return [invalid(field, key, "an earlier entry has this key")];
      seen.add(key);
      if (!isLabelKey(key.toLowerCase())) return [invalid(field, key, "not a valid annotation key")];
      const mergeable = policy !== "MergePatchJson" || mergeJsonText("{}", value) !== undefined;
      return mergeable ? [] : [invalid(`${field}[${key}]`, value, "MergePatchJson needs JSON, at most 100 deep")];
    }),
  ];
}

function pinProblems(spec: SidecarSetSpec): Problem[] {
  const { revision, ...short } = spec.injectionStrategy ?? {};
  if (!revision) return [];
  if (!pinOf(spec)) return [required("spec.injectionStrategy.revision", "set revisionName or customVersion")];
  return (["revisionName", "customVersion"] as const)
    .filter((by) => short[by] && revision[by] && short[by] !== revision[by])
    .map((by) => invalid(`spec.injectionStrategy.${by}`, short[by], `revision.${by} says otherwise`));
}

function contentProblems(spec: SidecarSetSpec): Problem[] {
  const sidecars = sidecarsIn(spec);
  const twins = new Set(sidecars.flatMap(({ sidecar }) => (isHot(sidecar) ? twinsOf(sidecar) : [])));
  if (sidecars.length === 0) return [required("spec.containers", "give containers or initContainers")];
  return sidecars.flatMap(({ field, sidecar, init }) =>
    problemsOf(
      sidecarProblems(field, sidecar, init),
      twins.has(sidecar.name) && invalid(`${field}.name`, sidecar.name, "a hot sidecar's twin has this name"),
    ),
  );
}

function canaryProblems(set: SidecarSet): Problem[] {
  const base = baseOf(set);
  if (!isCanary(set)) return [];
  return problemsOf(
    !base && required(BASE_FIELD, "a canary names the set that it stands in for"),
    base === set.metadata.name && invalid(BASE_FIELD, base, "a canary cannot be its own base"),
    isRolling(set.spec) && forbidden(`${STRATEGY}.type`, "a canary must be NotUpdate"),
  );
}

export function patternsIn({ spec }: SidecarSet): FieldPattern[] {
  return sidecarsIn(spec).flatMap(({ field, sidecar }) => {
    const pattern = sidecar.resourcesPolicy?.targetContainersNameRegex;
    return typeof pattern === "string"
      ? [{ field: `${field}.resourcesPolicy.targetContainersNameRegex`, pattern }]
      : [];
  });
}

export function setProblems(set: SidecarSet): Problem[] {
  const { metadata, spec } = set;
  return problemsOf(
    !/^[a-z0-9-]{1,63}$/.test(metadata.name) &&
      invalid("metadata.name", metadata.name, "use at most 63 letters, digits and dashes"),
    nonEmptySelectorProblems("spec.selector", spec.selector),
    spec.namespaceSelector && nonEmptySelectorProblems("spec.namespaceSelector", spec.namespaceSelector),
    !isLabelValue(spec.customVersion ?? "") &&
      invalid("spec.customVersion", spec.customVersion, "not a valid label value"),
    contentProblems(spec),
    strategyProblems(spec),
    pinProblems(spec),
    patchProblems(spec),
    canaryProblems(set),
  );
}

/** Edits after which the pods that exist would no longer be recognised as the set's. */
export function editProblems(set: SidecarSet, old: SidecarSet): Problem[] {
  const rebased = isCanary(set) && baseOf(set) !== old.metadata.annotations?.[ANNOTATION.sidecarBase];
  return problemsOf(
    (set.spec.containers ?? []).flatMap((sidecar, i) => {
      const before = old.spec.containers?.find(({ name }) => name === sidecar.name);
      if (!before) return [forbidden(`spec.containers[${i}].name`, "containers cannot be added; make another set")];
      return isHot(before) === isHot(sidecar)
        ? []
        : [forbidden(`spec.containers[${i}].upgradeStrategy.upgradeType`, "cannot be changed")];
    }),
    rebased && forbidden(BASE_FIELD, "cannot be changed"),
  );
}

/** Values that are accepted, but will not do what they seem to. `noSidecars` is the cluster's limit on native ones. */
export function setWarnings(set: SidecarSet, noSidecars: string | undefined): Problem[] {
  const { metadata, spec } = set;
  const optIn = `unless the set has the annotation ${ANNOTATION.upgradeNativeSidecars}: "true"`;
  const obstacle = upgradesNativeSidecars(set) ? noSidecars && `as ${noSidecars}` : optIn;
  const label = metadata.labels?.[LABEL.customVersion];
  return problemsOf(
    sidecarsIn(spec)
      .filter(({ sidecar, init }) => init && isNative(sidecar) && isRolling(spec) && obstacle)
      .map(({ field }) => ({ field, message: `a native sidecar changes only in new pods, ${obstacle}` })),
    label &&
      spec.customVersion &&
      label !== spec.customVersion && {
        field: `metadata.labels[${LABEL.customVersion}]`,
        message: "has no effect: spec.customVersion wins",
      },
  );
}
