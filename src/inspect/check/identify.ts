/** Which of our kinds and versions a document is, or was meant to be. */
import type { Kind, Version } from "#api/kind";
import { didYouMean, nearest } from "#api/spelling";
import { type Problem } from "#kube/problem";
import { apiVersionOf, splitApiVersion } from "#kube/resource";
import { KINDS, kindNamed } from "../catalog.ts";
import type { Document } from "../manifests/documents.ts";

const GROUPS = [...new Set(KINDS.map(({ resource }) => resource.group))];

/** `suspected` if the group could also be another project's. */
type Unserved = Problem & { readonly suspected?: boolean };

/** Undefined for another project's object. */
export function identify({
  apiVersion,
  kind: name,
}: Document["object"]): { kind: Kind; version: Version<never> } | Unserved | undefined {
  const { group, version } = splitApiVersion(
    apiVersion.includes("/") || !apiVersion.includes(".") ? apiVersion : `${apiVersion}/`,
  );
  const kind = kindNamed(group, name);
  const served = kind?.versions.find((each) => each.name === version);
  if (kind && served) return { kind, version: served as Version<never> };
  if (kind) {
    const versions = kind.versions.map((each) => each.name);
    const guess = apiVersionOf({ group, version: nearest(version, versions) ?? kind.resource.version });
    return { field: "apiVersion", message: `${name} has no version "${version}"${didYouMean(guess)}` };
  }
  const namesake = KINDS.find(({ resource }) => resource.kind === name)?.resource;
  const isBuiltIn = group === "apps" && ["StatefulSet", "DaemonSet"].includes(name);
  const meantGroup =
    namesake && !isBuiltIn && /kruise|^(apps|policy|batch|)$/.test(group) ? namesake.group : nearest(group, GROUPS);
  if (!meantGroup) return undefined;
  if (meantGroup !== group) {
    const versions = kindNamed(meantGroup, name)?.versions.map((each) => each.name) ?? [version];
    const guess = `${meantGroup}/${versions.includes(version) ? version : versions.at(-1)}`;
    const message = `there is no ${name} in "${apiVersion}"${didYouMean(guess)}`;
    return { field: "apiVersion", message, suspected: group.includes(".") && !GROUPS.includes(group) };
  }
  const guess = nearest(
    name,
    KINDS.map(({ resource }) => resource.kind),
  );
  return { field: "kind", message: `Trimtab does not serve "${name}"${didYouMean(guess)}` };
}
