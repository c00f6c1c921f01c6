/**
 * A revision holds only the pod template. Its pods can still mount a claim template that the workload has dropped since,
 * so each revision also records the claim templates that it mounts.
 */
import { ANNOTATION } from "#api/keys";
import { read } from "#api/metadata/reader";
import { CLAIM_TEMPLATES } from "#api/metadata/workload";
import { sortedJson } from "#kube/json";
import type { Address, ClaimTemplate, PodSpec, PodTemplate } from "#kube/objects";
import type { View } from "#runtime/view";
import { claimSource } from "../sources.ts";
import type { HistoryOptions, Revision } from "./revisions.ts";

/** All annotations together may have 256 KiB, and a revision that is refused would stop the workload. */
const LONGEST_RECORD = 32_768;

interface Claiming {
  readonly spec: { readonly template: PodTemplate; readonly volumeClaimTemplates?: readonly ClaimTemplate[] };
}

/** By name, whether each volume that a container uses is a block device. */
function usedVolumes({ containers, initContainers }: PodSpec): Map<string, boolean> {
  return new Map(
    [...containers, ...(initContainers ?? [])].flatMap(({ volumeMounts, volumeDevices }) => [
      ...(volumeMounts ?? []).map(({ name }) => [name, false] as const),
      ...(volumeDevices ?? []).map(({ name }) => [name, true] as const),
    ]),
  );
}

export function trackedClaims({ spec }: Claiming): HistoryOptions["tracked"] {
  const { template, volumeClaimTemplates = [] } = spec;
  const used = volumeClaimTemplates.length > 0 ? usedVolumes(template.spec) : undefined;
  const mounted = volumeClaimTemplates
    .filter(({ metadata }) => used?.has(metadata?.name))
    .map(({ metadata: { name, labels, annotations, finalizers }, spec: claim }) => ({
      metadata: { name, labels, annotations, finalizers },
      spec: claim,
    }));
  const text = sortedJson(mounted);
  return { [ANNOTATION.claimTemplates]: mounted.length > 0 && text.length <= LONGEST_RECORD ? text : undefined };
}

/** For a revision with no record, as OpenKruise makes them: a template after the claim of one of these pods. */
function likeExisting(view: View, pods: readonly Address[], name: string, block: boolean): ClaimTemplate | undefined {
  for (const { namespace, name: pod } of pods) {
    const claim = view.get(claimSource, { namespace, name: `${name}-${pod}` });
    if (claim) return { metadata: { name }, spec: { ...claim.spec, ...(block && { volumeMode: "Block" }) } };
  }
  return undefined;
}

/** The claim templates that the revision's pods mount and the workload no longer has. `pods` are places to find a claim. */
export function droppedClaims(
  { spec }: Claiming,
  revision: Revision,
  view: View,
  pods: () => readonly Address[],
): ClaimTemplate[] {
  const { spec: podSpec } = revision.template;
  return [...usedVolumes(podSpec)].flatMap(([name, block]) => {
    if (spec.volumeClaimTemplates?.some(({ metadata }) => metadata.name === name)) return [];
    const recorded = read(CLAIM_TEMPLATES, revision)?.find(({ metadata }) => metadata.name === name);
    const hasVolume = podSpec.volumes?.some((volume) => volume.name === name);
    return recorded ?? (hasVolume ? undefined : likeExisting(view, pods(), name, block)) ?? [];
  });
}
