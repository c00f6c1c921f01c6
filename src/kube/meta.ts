import { type Address, apiVersionOf, type Resource } from "./resource.ts";
import type { DraftMeta, KubeObject, OwnerReference, StringMap } from "./types.ts";

/** `namespace/name`, or the bare name of a cluster-scoped object. */
export function keyOf({ namespace, name }: Address): string {
  return namespace ? `${namespace}/${name}` : (name ?? "");
}

export function addressOf(key: string): { namespace?: string; name: string } {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Reads a key that a user chose: `constructor` is a valid label, and no map has it by inheritance. */
export function entry<T>(map: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return map && Object.hasOwn(map, key) ? map[key] : undefined;
}

/** Sets each key, or removes it where the value is undefined. An empty result is undefined. */
export function withEntries(
  map: StringMap | undefined,
  changes: Readonly<Record<string, string | undefined>>,
): StringMap | undefined {
  const kept = Object.entries({ ...map, ...changes }).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

export function isTerminating(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

export function controllerOf(object: { readonly metadata: DraftMeta }): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isControlledBy(object: KubeObject, owner: KubeObject): boolean {
  return controllerOf(object)?.uid === owner.metadata.uid;
}

export function controllerReference(of: Resource, { metadata: { name, uid } }: KubeObject): OwnerReference {
  return { apiVersion: apiVersionOf(of), kind: of.kind, name, uid, controller: true, blockOwnerDeletion: true };
}

/** Resource versions of one resource are increasing integers on every conformant server. */
export function versionOf(object: { readonly metadata: { readonly resourceVersion: string } }): number {
  return Number(object.metadata.resourceVersion);
}

/** RFC 3339 in whole seconds, as Kubernetes writes times. */
export function timestamp(milliseconds: number): string {
  return `${new Date(milliseconds).toISOString().slice(0, 19)}Z`;
}

const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const LABEL_PART = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;

export function isSubdomain(name: string): boolean {
  return name.length <= 253 && SUBDOMAIN.test(name);
}

export function isDnsLabel(name: string): boolean {
  return name.length <= 63 && !name.includes(".") && isSubdomain(name);
}

export function isLabelValue(value: string): boolean {
  return value === "" || (value.length <= 63 && LABEL_PART.test(value));
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  const name = key.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isSubdomain(key.slice(0, slash)));
}
