/** Requests for enhanced liveness that leave the probes with the kubelet, which restarts every pod at once. */
import { type Gates, ifGateOff } from "#api/gates";
import { ANNOTATION } from "#api/keys";
import { isObject } from "#kube/json";
import { entry } from "#kube/objects";
import { noEffect, type Problem } from "#kube/problem";
import type { Resource } from "#kube/resource";

const KEY = ANNOTATION.enhancedLiveness;
const IN_TEMPLATE = `spec.template.metadata.annotations[${KEY}]`;
const KINDS = ["CloneSet", "StatefulSet", "DaemonSet"];

function valueAt(object: unknown, ...path: readonly string[]): unknown {
  return [...path, "metadata", "annotations", KEY].reduce(
    (at, key) => (isObject(at) ? entry(at, key) : undefined),
    object,
  );
}

/** For an object of any kind and shape. */
export function livenessMisses({ group, kind }: Pick<Resource, "group" | "kind">, object: unknown): Problem[] {
  const [own, value] = [valueAt(object), valueAt(object, "spec", "template")];
  const served = group === "apps.kruise.io" && KINDS.includes(kind);
  if (value === undefined)
    return noEffect(`metadata.annotations[${KEY}]`, served && own === "true", "it belongs in the pod template");
  if (value === "false") return [];
  if (!served) return noEffect(IN_TEMPLATE, true, "it is for CloneSets, and Advanced StatefulSets and DaemonSets");
  return noEffect(IN_TEMPLATE, value !== "true", 'the value must be "true"');
}

export function livenessGateWarnings(object: unknown, gates: Gates): Problem[] {
  return ifGateOff(IN_TEMPLATE, valueAt(object, "spec", "template") === "true", "EnhancedLivenessProbe", gates);
}
