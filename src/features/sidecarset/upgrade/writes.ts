/** The two writes that change a pod's sidecars. Each is one patch, so no step is ever half done. */

import { ANNOTATION } from "#api/keys";
import type { SidecarSet } from "#api/sidecarset/schema";
import { isHot } from "#api/sidecarset/settings";
import { compact, sortedJson } from "#kube/json";
import { type StringMap, timestamp } from "#kube/objects";
import type { Patch } from "#runtime/actions";
import { containersPatch, statusesBefore } from "#workload/in-place/batch";
import { nativeSidecars } from "#workload/pod/containers";
import { patchPod } from "#workload/pod/pod";
import { lastSidecarStatuses, recordsIn } from "#workload/pod/sidecars";
import type { SidecarRevision } from "../history.ts";
import { imageIn, resetIdle, type SidecarChange, upgradeTwins } from "../hot.ts";
import { hashAnnotations, withRecord } from "../records.ts";
import type { SidecarPod } from "./members.ts";

export interface Goal {
  readonly set: SidecarSet;
  readonly latest: SidecarRevision;
  readonly now: number;
}

function merged(changes: readonly SidecarChange[]): SidecarChange {
  const all = (part: keyof SidecarChange): StringMap | undefined =>
    compact(Object.fromEntries(changes.flatMap((change) => Object.entries(change[part] ?? {}))));
  return { images: all("images"), annotations: all("annotations"), working: all("working") };
}

/** It has no images if the pod has the latest sidecars already, under another hash. */
export function upgradeOf(
  { pod, revision, natives, twins, lagging }: SidecarPod,
  { set, latest }: Goal,
): SidecarChange {
  if (revision?.covered.full === latest.covered.full) return {};
  const cold = (latest.content.containers ?? []).filter(
    (each) => !isHot(each) && imageIn(pod, each.name) !== each.image,
  );
  const behind = natives.filter(({ name, image }) =>
    nativeSidecars(pod.spec).some((each) => each.name === name && each.image !== image),
  );
  return merged([
    ...[...cold, ...behind].map(({ name, image = "" }) => ({ images: { [name]: image } })),
    ...twins.map((each) => upgradeTwins(pod, each, lagging, set.metadata.resourceVersion)),
  ]);
}

function patchFor(
  { pod, lagging }: SidecarPod,
  change: SidecarChange,
  { set, latest, now }: Goal,
  more?: StringMap,
): Patch {
  const { name } = set.metadata;
  const earlier = lastSidecarStatuses(pod, name);
  const unreached = Object.fromEntries(earlier.filter(([container]) => lagging.includes(container)));
  const state = {
    revision: latest.hashes.full,
    updateTimestamp: timestamp(now),
    lastContainerStatuses: { ...Object.fromEntries(earlier), ...statusesBefore(pod, unreached, change.images) },
  };
  const annotations = {
    ...more,
    ...change.annotations,
    [ANNOTATION.sidecarUpdateState]: withRecord(recordsIn(pod, ANNOTATION.sidecarUpdateState), name, state),
    [ANNOTATION.sidecarWorking]:
      change.working && sortedJson({ ...recordsIn(pod, ANNOTATION.sidecarWorking), ...change.working }),
  };
  return patchPod(pod, { metadata: { annotations }, ...containersPatch(pod, { images: change.images }) }, "version");
}

/** `patched` is what `patchPodMetadata` changes. */
export function upgradeWrite(member: SidecarPod, goal: Goal, patched: StringMap | undefined): Patch {
  const hashes = hashAnnotations(member.pod, goal.set.metadata.name, goal.latest, goal.now);
  return patchFor(member, upgradeOf(member, goal), goal, { ...patched, ...hashes });
}

export function resetWrite(member: SidecarPod, goal: Goal): Patch {
  const resets = member.twins.filter(({ handingOver }) => handingOver).map((twins) => resetIdle(member.pod, twins));
  return patchFor(member, merged(resets), goal);
}
