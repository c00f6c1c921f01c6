/** Adds sidecars to a pod that is being created. Doing it twice changes nothing more. */
import { ANNOTATION } from "#api/keys";
import type { Sidecar } from "#api/sidecarset/schema";
import { isHot, isNative, LISTS, namesInPod } from "#api/sidecarset/settings";
import { compareText, sortedJson } from "#kube/json";
import { type Container, entry, type PodSpec, type PodTemplate } from "#kube/objects";
import type { Context } from "#runtime/context";
import { injectedSets, recordsIn } from "#workload/pod/sidecars";
import { HASH_KEYS, type SidecarRevision } from "../history.ts";
import { injectTwins, type SidecarChange } from "../hot.ts";
import { hashAnnotations, withRecord } from "../records.ts";
import { appendNew, containerFor } from "./container.ts";
import { patchedAnnotations, Unfit } from "./metadata.ts";
import { computeResources } from "./resources.ts";

export interface Injection {
  readonly set: string;
  readonly revision: SidecarRevision;
}

interface Built extends SidecarChange {
  readonly sidecar: Sidecar;
  readonly containers: readonly Container[];
}

/** Adds the set's and the sidecar's name to the message of an `Unfit`. */
function blaming<T>(culprit: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof Unfit ? new Unfit(`${culprit}: ${error.message}`) : error;
  }
}

/** The containers whose resources a policy may count. */
function ownContainers({ spec }: PodTemplate, injections: readonly Injection[]): Container[] {
  const sidecars = injections.flatMap(({ revision }) => LISTS.flatMap((list) => revision.content[list] ?? []));
  const declared = new Set(sidecars.flatMap((sidecar) => [sidecar.name, ...namesInPod(sidecar)]));
  return [...(spec.initContainers ?? []).filter(isNative), ...spec.containers].filter(
    ({ name }) => !declared.has(name),
  );
}

/** A container that the pod has already is replaced where it stands. */
function placed(own: readonly Container[], built: readonly Built[], sorted: boolean): Container[] {
  const ordered = sorted ? built.toSorted((a, b) => compareText(a.sidecar.name, b.sidecar.name)) : built;
  const added = (before: boolean): Container[] =>
    ordered
      .filter(({ sidecar }) => (sidecar.podInjectPolicy === "BeforeAppContainer") === before)
      .flatMap(({ containers }) => containers)
      .filter((container) => !own.some(({ name }) => name === container.name));
  const replacements = new Map(built.flatMap(({ containers }) => containers.map((each) => [each.name, each] as const)));
  return [...added(true), ...own.map((container) => replacements.get(container.name) ?? container), ...added(false)];
}

function withSupplies(spec: PodSpec, injections: readonly Injection[]): Pick<PodSpec, "volumes" | "imagePullSecrets"> {
  const contents = injections.map(({ revision }) => revision.content);
  const used = contents.flatMap((content) =>
    LISTS.flatMap((list) => content[list] ?? [])
      .flatMap(({ volumeMounts = [], volumeDevices = [] }) => [...volumeMounts, ...volumeDevices])
      .flatMap((use) => content.volumes?.find(({ name }) => name === use.name) ?? []),
  );
  const secrets = contents.flatMap(({ imagePullSecrets = [] }) => imagePullSecrets);
  return {
    volumes: used.length > 0 ? appendNew(spec.volumes, used, ({ name }) => name) : spec.volumes,
    imagePullSecrets:
      secrets.length > 0
        ? appendNew([], [...(spec.imagePullSecrets ?? []), ...secrets], ({ name }) => name)
        : spec.imagePullSecrets,
  };
}

function annotationsFor(
  pod: PodTemplate,
  injections: readonly Injection[],
  built: readonly Built[],
  now: number,
): Record<string, string> {
  const annotations = { ...pod.metadata?.annotations };
  const draft = { metadata: { annotations } };
  for (const { set, revision } of injections) {
    const unreadable = [HASH_KEYS.full, HASH_KEYS.withoutImage].find((key) => !recordsIn(draft, key));
    if (unreadable) throw new Unfit(`annotation ${unreadable} is not a JSON object; remove it`);
    const patched = blaming(`SidecarSet ${set}`, () => patchedAnnotations(revision.content, annotations));
    Object.assign(annotations, patched, hashAnnotations(draft, set, revision, now));
    // A copy of a pod has not been through its original's upgrades.
    const states = recordsIn(draft, ANNOTATION.sidecarUpdateState);
    if (entry(states, set)) annotations[ANNOTATION.sidecarUpdateState] = withRecord(states, set, undefined);
  }
  for (const { annotations: versions, working } of built) {
    if (!working) continue;
    const all = { ...recordsIn(draft, ANNOTATION.sidecarWorking), ...working };
    Object.assign(annotations, versions, { [ANNOTATION.sidecarWorking]: sortedJson(all) });
  }
  const sets = new Set([...injectedSets(draft), ...injections.map(({ set }) => set)]);
  return { ...annotations, [ANNOTATION.sidecarsInjected]: [...sets].sort(compareText).join(",") };
}

/** The injections are in the order that their containers get. Throws `Unfit`. */
export function inject<P extends PodTemplate>(
  pod: P,
  injections: readonly Injection[],
  { gates, now }: Pick<Context, "gates" | "now">,
): { pod: P; warnings: string[] } {
  const warnings: string[] = [];
  const own = ownContainers(pod, injections);
  const owners = new Map<string, string>();
  function build(set: string, sidecar: Sidecar): Built {
    const culprit = `SidecarSet ${set}, container ${sidecar.name}`;
    const { name, resourcesPolicy: policy } = sidecar;
    if (owners.has(name)) throw new Unfit(`${culprit}: SidecarSet ${owners.get(name)} injects this name too`);
    owners.set(name, set);
    const warn = (message: string): void => void warnings.push(`${culprit}: ${message}`);
    const resources = policy ? blaming(culprit, () => computeResources(policy, own, warn)) : sidecar.resources;
    const container = { ...containerFor(sidecar, pod), resources };
    return { sidecar, ...(isHot(sidecar) ? injectTwins(sidecar, container) : { containers: [container] }) };
  }
  const [regular = [], init = []] = LISTS.map((list) =>
    injections.flatMap(({ set, revision }) => (revision.content[list] ?? []).map((sidecar) => build(set, sidecar))),
  );
  const spec = {
    ...pod.spec,
    ...withSupplies(pod.spec, injections),
    containers: placed(pod.spec.containers, regular, gates.EnableSortSidecarContainerByName),
    initContainers: init.length > 0 ? placed(pod.spec.initContainers ?? [], init, true) : pod.spec.initContainers,
  };
  const annotations = annotationsFor(pod, injections, [...regular, ...init], now);
  return { pod: { ...pod, metadata: { ...pod.metadata, annotations }, spec }, warnings };
}
