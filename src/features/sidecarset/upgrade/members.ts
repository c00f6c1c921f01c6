/** Where each pod that a set was injected into stands. */

import type { Sidecar, SidecarSet } from "#api/sidecarset/schema";
import { isHot, isNative, upgradesNativeSidecars } from "#api/sidecarset/settings";
import { firstDifference } from "#kube/json";
import { keyOf } from "#kube/objects";
import { nativeSidecars } from "#workload/pod/containers";
import { containerStatus, isReady, type Pod } from "#workload/pod/pod";
import { laggingSidecars } from "#workload/pod/sidecars";
import { coveredBy } from "../content.ts";
import { HASH_KEYS, type SidecarHistory, type SidecarRevision } from "../history.ts";
import { imageIn, type Twins, twinsIn } from "../hot.ts";
import { hashRecord } from "../records.ts";

export interface SidecarPod {
  readonly pod: Pod;
  /** `namespace/name`. */
  readonly key: string;
  /** The revision that its annotations name, and that revision if it is still kept. */
  readonly revisionName?: string;
  readonly revision?: SidecarRevision;
  /** It has all the set's containers. A pod from an earlier set of the same name may not. */
  readonly matched: boolean;
  readonly updated: boolean;
  /** Why only a new pod can have the latest sidecars. */
  readonly obstacle?: string;
  /** The native sidecars whose images may differ from the latest. */
  readonly natives: readonly Sidecar[];
  readonly twins: readonly Twins[];
  /** The set's containers that have not started with the image in the pod's spec. */
  readonly lagging: readonly string[];
  readonly ready: boolean;
}

/** The first edit between two revisions that is to more than an image. */
function fixedDifference(from: SidecarRevision, to: SidecarRevision): string | undefined {
  return from.covered.withoutImage === to.covered.withoutImage
    ? undefined
    : firstDifference(coveredBy(from.content, false), coveredBy(to.content, false), "spec");
}

/** `noSidecars` says why the cluster cannot update a pod's native sidecars in place. */
export function membersOf(
  set: SidecarSet,
  pods: readonly Pod[],
  { latest, earlier }: SidecarHistory,
  noSidecars: (pod: Pod) => string | undefined,
): SidecarPod[] {
  const { name } = set.metadata;
  const { containers = [], initContainers = [] } = latest.content;
  const known = [...earlier, latest];
  const differences = new Map(known.map((revision) => [revision, fixedDifference(revision, latest)]));

  /** Revisions are compared, since another webhook may have rewritten the pod's image. */
  const nativesSince = (revision: SidecarRevision | undefined): Sidecar[] =>
    initContainers.filter(
      (sidecar, i) => isNative(sidecar) && sidecar.image !== revision?.content.initContainers?.[i]?.image,
    );

  function nativeObstacle(pod: Pod, revision: SidecarRevision | undefined): string | undefined {
    const natives = nativesSince(revision);
    if (!natives[0]) return undefined;
    const edit = revision
      ? `spec.initContainers[${initContainers.indexOf(natives[0])}].image changed`
      : "a native sidecar may have changed since a revision that is not kept";
    if (!upgradesNativeSidecars(set)) return edit;
    const absent = natives.find((sidecar) => !nativeSidecars(pod.spec).some((each) => each.name === sidecar.name));
    const why = absent ? `the pod has no native sidecar ${absent.name}` : noSidecars(pod);
    return why && `${edit}, and ${why}`;
  }

  function obstacleFor(pod: Pod, revision: SidecarRevision | undefined): string | undefined {
    const field = revision && differences.get(revision);
    if (field) return `${field} changed`;
    const alike = revision ?? hashRecord(pod, HASH_KEYS.withoutImage, name).hash === latest.hashes.withoutImage;
    return alike ? nativeObstacle(pod, revision) : "more than images changed since a revision that is not kept";
  }

  return pods.map((pod) => {
    const { hash, revision: revisionName } = hashRecord(pod, HASH_KEYS.full, name);
    const carriers = known.filter(({ hashes, stored }) =>
      [hashes.full, stored?.metadata.annotations?.[HASH_KEYS.full]].includes(hash ?? ""),
    );
    const revision = carriers.find((each) => each.name === revisionName) ?? carriers.at(-1);
    const twins = containers.flatMap((sidecar) => (isHot(sidecar) && twinsIn(pod, sidecar)) || []);
    const missing = containers.find((sidecar) =>
      isHot(sidecar) ? !twins.some((each) => each.sidecar === sidecar) : imageIn(pod, sidecar.name) === undefined,
    );
    const updated = !missing && hash === latest.hashes.full;
    const lagging = laggingSidecars(pod, name);
    const lack = missing && `container ${missing.name} is not in the pod as ${missing.upgradeStrategy?.upgradeType}`;
    const settled = lagging.length === 0 && pod.spec.containers.every((each) => containerStatus(pod, each.name));
    return {
      pod,
      key: keyOf(pod.metadata),
      revisionName,
      revision,
      matched: !missing,
      updated,
      obstacle: updated ? undefined : (lack ?? obstacleFor(pod, revision)),
      natives: updated ? [] : nativesSince(revision),
      twins,
      lagging,
      ready: settled && isReady(pod) && !twins.some(({ handingOver }) => handingOver),
    };
  });
}
