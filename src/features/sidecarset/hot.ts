/** Hot upgrade: a sidecar is two twins, of which one works while the other waits on an empty image. */
import { ANNOTATION, SIDECAR_VERSION } from "#api/keys";
import type { Sidecar } from "#api/sidecarset/schema";
import { twinsOf } from "#api/sidecarset/settings";
import { type Container, entry, type StringMap } from "#kube/objects";
import { containerStatus, type Pod } from "#workload/pod/pod";
import { recordsIn, twinVersion } from "#workload/pod/sidecars";

/** What to do to a pod for one sidecar. */
export interface SidecarChange {
  readonly images?: StringMap;
  readonly annotations?: StringMap;
  /** The working twin, by the sidecar's name. */
  readonly working?: StringMap;
}

export interface Twins {
  readonly sidecar: Sidecar;
  readonly working: string;
  readonly idle: string;
  /** The idle twin still has a real image: an upgrade is under way. */
  readonly handingOver: boolean;
}

/** Each twin is told its own version and its partner's. */
function versions([a, versionOfA]: readonly [string, string], [b, versionOfB]: readonly [string, string]): StringMap {
  const { own, partner } = SIDECAR_VERSION;
  return { [own + a]: versionOfA, [partner + a]: versionOfB, [own + b]: versionOfB, [partner + b]: versionOfA };
}

export function injectTwins(sidecar: Sidecar, container: Container): SidecarChange & { containers: Container[] } {
  const [first, second] = twinsOf(sidecar);
  const twin = (name: string, image: string | undefined): Container => {
    const told = Object.entries({
      SIDECARSET_VERSION: SIDECAR_VERSION.own,
      SIDECARSET_VERSION_ALT: SIDECAR_VERSION.partner,
    });
    const env = told.map(([variable, prefix]) => ({
      name: variable,
      valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: `metadata.annotations['${prefix}${name}']` } },
    }));
    return { ...container, name, image, env: [...(container.env ?? []), ...env] };
  };
  return {
    containers: [twin(first, sidecar.image), twin(second, sidecar.upgradeStrategy?.hotUpgradeEmptyImage)],
    annotations: versions([first, "1"], [second, "0"]),
    working: { [sidecar.name]: first },
  };
}

export function imageIn(pod: Pod, container: string): string | undefined {
  return pod.spec.containers.find(({ name }) => name === container)?.image;
}

/** Undefined if the pod does not have this sidecar as twins. */
export function twinsIn(pod: Pod, sidecar: Sidecar): Twins | undefined {
  const names = twinsOf(sidecar);
  const named = entry(recordsIn(pod, ANNOTATION.sidecarWorking), sidecar.name);
  const [working, idle] = named === names[0] ? names : [names[1], names[0]];
  if (named !== working || names.some((name) => imageIn(pod, name) === undefined)) return undefined;
  return { sidecar, working, idle, handingOver: twinVersion(pod, idle) !== "0" };
}

/** Starts the new image in the idle twin. The working twin is never touched. */
export function upgradeTwins(pod: Pod, twins: Twins, lagging: readonly string[], version: string): SidecarChange {
  const { sidecar, working, idle, handingOver } = twins;
  const { name, image = "" } = sidecar;
  const troubled = (twin: string): boolean => lagging.includes(twin) || !containerStatus(pod, twin)?.ready;
  if (imageIn(pod, working) === image) return {};
  // Going back to an image that still runs: that twin works again, and the other is reset.
  if (handingOver && imageIn(pod, idle) === image) return { working: { [name]: idle } };
  const neverTookOver = handingOver && troubled(working) && (!troubled(idle) || lagging.includes(working));
  // Under launch priority, the idle twin cannot start until the working one is ready.
  const neverStarted = !handingOver && troubled(working) && !containerStatus(pod, idle)?.imageID;
  const [target, other] = neverTookOver || neverStarted ? [working, idle] : [idle, working];
  return {
    images: { [target]: image },
    annotations: versions([target, version], [other, twinVersion(pod, other)]),
    working: { [name]: target },
  };
}

export function resetIdle(pod: Pod, { sidecar, working, idle }: Twins): SidecarChange {
  return {
    images: { [idle]: sidecar.upgradeStrategy?.hotUpgradeEmptyImage ?? "" },
    annotations: versions([idle, "0"], [working, twinVersion(pod, working)]),
  };
}
