/** Reads the parts of a SidecarSet that have several spellings, or a meaning that needs a name. */
import type { Container } from "#kube/objects";
import { ANNOTATION, LABEL } from "../keys.ts";
import { SIDECAR_FIELDS, type Sidecar, type SidecarSet, type SidecarSetSpec } from "./schema.ts";

export const LISTS = ["containers", "initContainers"] as const;

export interface Pin {
  readonly by: "revisionName" | "customVersion";
  readonly value: string;
  /** Where the user wrote it. */
  readonly field: string;
  readonly partial: boolean;
}

export function pinOf({ injectionStrategy: short = {} }: SidecarSetSpec): Pin | undefined {
  const partial = short.revision?.policy === "Partial";
  for (const by of ["revisionName", "customVersion"] as const) {
    const long = short.revision?.[by];
    const value = long || short[by];
    if (value) return { by, value, partial, field: `spec.injectionStrategy.${long ? "revision." : ""}${by}` };
  }
  return undefined;
}

export function customVersionOf({ metadata, spec }: SidecarSet): string | undefined {
  return spec.customVersion || metadata.labels?.[LABEL.customVersion] || undefined;
}

export function isCanary({ metadata }: SidecarSet): boolean {
  return metadata.annotations?.[ANNOTATION.sidecarCanary] === "true";
}

/** The set that a canary stands in for. */
export function baseOf(set: SidecarSet): string | undefined {
  return isCanary(set) ? set.metadata.annotations?.[ANNOTATION.sidecarBase] : undefined;
}

export function isRolling({ updateStrategy }: SidecarSetSpec): boolean {
  return (updateStrategy?.type || "RollingUpdate") === "RollingUpdate";
}

/** For a member of `initContainers`. */
export function isNative({ restartPolicy }: Container): boolean {
  return restartPolicy === "Always";
}

export function upgradesNativeSidecars({ metadata }: SidecarSet): boolean {
  return metadata.annotations?.[ANNOTATION.upgradeNativeSidecars] === "true";
}

export function isHot({ upgradeStrategy }: Sidecar): boolean {
  return upgradeStrategy?.upgradeType === "HotUpgrade";
}

export function twinsOf({ name }: Sidecar): readonly [string, string] {
  return [`${name}-1`, `${name}-2`];
}

/** The names of the containers that a sidecar becomes. */
export function namesInPod(sidecar: Sidecar): readonly string[] {
  return isHot(sidecar) ? twinsOf(sidecar) : [sidecar.name];
}

export function plainContainer(sidecar: Sidecar): Container {
  return Object.fromEntries(Object.entries(sidecar).filter(([key]) => !SIDECAR_FIELDS.includes(key))) as Container;
}

/** Reads `metadata.labels['key']` or `metadata.annotations['key']`. */
export function metadataPath(fieldPath: string): { map: "labels" | "annotations"; key: string } | undefined {
  const [, map, key] = /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(fieldPath) ?? [];
  return key && (map === "labels" || map === "annotations") ? { map, key } : undefined;
}
