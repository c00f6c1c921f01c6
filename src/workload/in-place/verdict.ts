/** In place or recreate. What changes comes from two templates, so injected sidecars and foreign labels survive. */

import type { EnvMetadata } from "#api/metadata/pod";
import { compact, firstDifference } from "#kube/json";
import type { Container, DraftMeta, PodSpec, PodTemplate, Resources, StringMap } from "#kube/objects";
import { entry } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { COMPUTE_RESOURCES, effectiveResources, qosClass } from "#kube/pod-resources";
import { sameQuantity } from "#kube/quantity";
import { nativeSidecars } from "../pod/containers.ts";
import { meaningOf } from "../templates/canonical-form.ts";
import { type MetadataVariable, metadataVariables } from "./runtime-report.ts";

/** What an in-place update has to do. Maps are by container name. */
export interface InPlaceChanges {
  readonly images?: StringMap;
  /** Only the values that change. */
  readonly resources?: Readonly<Record<string, Resources>>;
  /** Labels and annotations that a container's env reads. They change together with that container. */
  readonly envMetadata?: Readonly<Record<string, EnvMetadata>>;
  /** A strategic merge patch on the pod, for all other metadata. */
  readonly metadataPatch?: object;
}

export type InPlaceVerdict =
  | { readonly inPlace: true; readonly changes: InPlaceChanges }
  /** `why` names the field that decides. */
  | { readonly inPlace: false; readonly why: string };

function envChanges(container: Container, old: DraftMeta = {}, next: DraftMeta = {}): EnvMetadata | undefined {
  const changed = (side: MetadataVariable["from"]): EnvMetadata["labels"] => {
    const keys = metadataVariables(container).flatMap(({ from, key }) => (from === side ? [key] : []));
    const differing = keys.filter((key) => entry(old[side], key) !== entry(next[side], key));
    return compact(Object.fromEntries(differing.map((key) => [key, entry(next[side], key) ?? null])));
  };
  return compact({ labels: changed("labels"), annotations: changed("annotations") });
}

/** For what no container's env reads. */
function metadataPatch(
  from: DraftMeta = {},
  to: DraftMeta = {},
  read: readonly EnvMetadata[] = [],
): object | undefined {
  const unread = (side: MetadataVariable["from"]): object | undefined => {
    const changes = Object.entries(mergeDiff(from[side], to[side]) ?? {});
    return compact(
      Object.fromEntries(changes.filter(([key]) => read.every((each) => entry(each[side], key) === undefined))),
    );
  };
  const only = (some: readonly string[] = [], others: readonly string[] = []): string[] | undefined => {
    const names = some.filter((name) => !others.includes(name));
    return names.length > 0 ? names : undefined;
  };
  const metadata = compact({
    labels: unread("labels"),
    annotations: unread("annotations"),
    finalizers: only(to.finalizers, from.finalizers),
    "$deleteFromPrimitiveList/finalizers": only(from.finalizers, to.finalizers),
  });
  return metadata && { metadata };
}

/** The spec with everything that can change in place blanked out. Resource names stay, so adding one is a difference. */
function fixedPart(spec: PodSpec): PodSpec {
  const blank = (amounts: StringMap | undefined): StringMap | undefined =>
    amounts && {
      ...amounts,
      ...Object.fromEntries(COMPUTE_RESOURCES.filter((name) => name in amounts).map((name) => [name, ""])),
    };
  const containers = spec.containers.map(({ resources, ...container }) => ({
    ...container,
    image: "",
    resources: { ...resources, limits: blank(resources?.limits), requests: blank(resources?.requests) },
  }));
  const sidecars = nativeSidecars(spec);
  const initContainers = spec.initContainers?.map((each) => (sidecars.includes(each) ? { ...each, image: "" } : each));
  return { ...spec, containers, initContainers };
}

/** The cpu and memory values of `to` that differ from `from`. */
export function resourceChanges(from: Resources | undefined, to: Resources | undefined): Resources | undefined {
  const changed = (side: "limits" | "requests"): StringMap | undefined => {
    const differing = Object.entries(to?.[side] ?? {}).filter(
      ([name, amount]) => !sameQuantity(from?.[side]?.[name], amount),
    );
    return compact(Object.fromEntries(differing));
  };
  return compact({ limits: changed("limits"), requests: changed("requests") });
}

function byContainer<T>(
  from: PodSpec,
  to: PodSpec,
  change: (old: Container, next: Container) => T | undefined,
): Record<string, T> | undefined {
  const pairs = to.containers.flatMap((next, i): [string, T][] => {
    const value = change(from.containers[i] ?? next, next);
    return value === undefined ? [] : [[next.name, value]];
  });
  return compact(Object.fromEntries(pairs));
}

function resourcesField({ containers }: PodSpec, resources: object): string {
  return `spec.template.spec.containers[${containers.findIndex(({ name }) => Object.hasOwn(resources, name))}].resources`;
}

/**
 * Whether a pod takes the resize is left open. `noResize` says why no resources can change in place, if none can, and
 * `noSidecars` the same for native sidecars' images.
 */
export function templateChanges(
  fromTemplate: PodTemplate,
  toTemplate: PodTemplate,
  noResize?: string,
  noSidecars?: string,
): InPlaceVerdict {
  const [from, to] = [meaningOf(fromTemplate).template, meaningOf(toTemplate).template];
  const field = firstDifference(fixedPart(from.spec), fixedPart(to.spec), "spec.template.spec");
  if (field) return { inPlace: false, why: `${field} cannot change in a running pod` };
  const resources = byContainer(from.spec, to.spec, (old, next) =>
    resourceChanges(effectiveResources(old.resources), effectiveResources(next.resources)),
  );
  if (resources && noResize)
    return { inPlace: false, why: `${resourcesField(to.spec, resources)} changed, and ${noResize}` };
  const inits = to.spec.initContainers ?? [];
  const sidecars = inits.filter(({ image }, i) => image !== from.spec.initContainers?.[i]?.image);
  if (sidecars[0] && noSidecars) {
    const changed = `spec.template.spec.initContainers[${inits.indexOf(sidecars[0])}].image`;
    return { inPlace: false, why: `${changed} changed, and ${noSidecars}` };
  }
  const images = compact({
    ...byContainer(from.spec, to.spec, (old, next) => (old.image === next.image ? undefined : next.image)),
    ...Object.fromEntries(sidecars.map(({ name, image = "" }) => [name, image])),
  });
  const envMetadata = byContainer(from.spec, to.spec, (_, next) => envChanges(next, from.metadata, to.metadata));
  const plain = metadataPatch(from.metadata, to.metadata, Object.values(envMetadata ?? {}));
  return { inPlace: true, changes: { images, resources, envMetadata, metadataPatch: plain } };
}

/** The verdict where there is no pod to ask: for one that is just as its template says. */
export function compareTemplates(
  from: PodTemplate,
  to: PodTemplate,
  noResize?: string,
  noSidecars?: string,
): InPlaceVerdict {
  const verdict = templateChanges(from, to, noResize, noSidecars);
  const resources = verdict.inPlace && verdict.changes.resources;
  if (!resources) return verdict;
  const [old, next] = [meaningOf(from).template.spec, meaningOf(to).template.spec];
  return qosClass(old) === qosClass(next)
    ? verdict
    : { inPlace: false, why: `${resourcesField(next, resources)} changes the pod's QoS class` };
}
