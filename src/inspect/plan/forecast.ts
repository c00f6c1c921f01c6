/** From manifests to a forecast: asks the server what it would store, then runs the controllers on a copy of the cluster. */
import type { Client } from "#kube/client/client";
import { differences, jsonEqual } from "#kube/json";
import { type KubeObject, keyOf, type Manifest } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { splitApiVersion } from "#kube/resource";
import type { Settings, Workers } from "#runtime/context";
import type { Subject } from "#runtime/telemetry/events";
import { type Replicated } from "#workload/owners/controllers";
import { nearMisses } from "#workload/safety/settings";
import { inspectorOf, isNative, kindNamed, RELEASE_KINDS } from "../catalog.ts";
import { ClusterCopy } from "../cluster/cluster-copy.ts";
import { findInstallation } from "../cluster/installation.ts";
import { heldBack, updateProgress } from "../why/status-facts.ts";
import { DryRun, MOST_PODS, ownerKey, type PodChange } from "./dry-run.ts";
import { namedResource } from "./named-objects.ts";
import { asWritten, isRolledBack, releaseForecast, rollbackForecast, routesAndGates } from "./releases.ts";
import { changedFields, type Forecast, type ObjectForecast, obstaclesOf, type Specified, wavesOf } from "./report.ts";
import { newPodOf, newPodsLike } from "./sidecars.ts";
import {
  type AppliedManifest,
  isChanged,
  keysOf,
  reportedUnder,
  resourceOf,
  subjectOf,
  targetKeyOf,
} from "./subjects.ts";
import { carryOn } from "./under-way.ts";

const ASSUMPTIONS = [
  "new and updated pods find a node and become ready, each wave together; other pods stay as they are",
  "hooks are released and steps are approved when they are reached, no quota or LimitRange refuses a new pod, and nothing else changes meanwhile",
];

const GATES_PASS = "every check of a gate passes, unless it has failed already; no provider is asked";

/** A change to a UnitedDeployment reaches native workloads too, and those always recreate. */
function nativeRecreations(
  subject: AppliedManifest,
  edits: readonly (Subject & { readonly old: Specified })[],
): string[] {
  return edits
    .filter((edit) => keysOf(edit).includes(ownerKey(subject)))
    .flatMap(({ resource, old, object }) =>
      differences(old.spec?.template, (object as Specified).spec?.template, "spec.template")
        .slice(0, 1)
        .map((field) => `${field} changes, and a ${resource.kind} always recreates its pods`),
    );
}

/** Behind a full partition or under OnDelete no pod takes the new template, so the dry run shows no method. */
function withheldFrom(cluster: ClusterCopy, workload: Subject, touches: readonly PodChange[]): string[] {
  const { resource, object } = workload;
  const steps = wavesOf(touches.filter(({ owner }) => ownerKey(owner) === ownerKey(workload))).flat();
  const atEnd = { resource, object: cluster.whole(resource, object.metadata) ?? { metadata: object.metadata } };
  const { total, updated } = updateProgress(atEnd);
  if (updated >= total || steps.some(({ action }) => action === "update" || action === "recreate")) return [];
  const fact = `the new template reaches none of the pods that ${resource.kind} ${object.metadata.name} has`;
  return [[fact, ...heldBack(atEnd).map(({ message }) => message)].join(": ")];
}

async function describeNewPods(
  cluster: ClusterCopy,
  { resource, object }: AppliedManifest,
): Promise<ObjectForecast["newPods"]> {
  const selected = await cluster.decide(({ view }) => inspectorOf(resource).injectsInto?.(object, view));
  if (selected) return newPodsLike(cluster, selected);
  const { metadata, spec } = object as Specified;
  return (
    spec?.template?.spec?.containers &&
    newPodOf(cluster, `${resource.kind} ${keyOf(metadata)}`, metadata.namespace, spec.template)
  );
}

/** For a kind of ours the server gives these, under the object. */
function suspicionsOf(manifest: Manifest): string[] {
  const { kind, metadata } = manifest;
  const { group } = splitApiVersion(manifest.apiVersion);
  const found = kindNamed(group, kind) ? [] : nearMisses({ group, kind }, manifest);
  return found.map((problem) => `${kind} ${metadata.name}: ${describeProblem(problem)}`);
}

/** Kubernetes' own controllers are in no dry run. */
function isSimulated(subject: Subject): boolean {
  return !isNative(subject.resource) && !targetKeyOf(subject)?.startsWith("apps/");
}

function copyOf(
  client: Client,
  settings: Settings,
  namespaces: readonly string[] | undefined,
  workers?: Workers,
): ClusterCopy {
  // No node agent pulls in a dry run, and pulling ahead changes only when a pod is updated.
  const gates = {
    ...settings.gates,
    PreDownloadImageForInPlaceUpdate: false,
    PreDownloadImageForDaemonSetUpdate: false,
  };
  return new ClusterCopy(client, { ...settings, gates, workers }, namespaces);
}

/** Stores those of the subjects that are `changed` in the copy, and runs the controllers from there. */
async function playOut(
  dryRun: DryRun,
  subjects: readonly AppliedManifest[],
  changed: readonly AppliedManifest[],
  mostWaves: number,
): Promise<Omit<Forecast, "skipped">> {
  const { cluster } = dryRun;
  const nativeEdits: (Subject & { readonly old: Specified })[] = [];
  const retemplated = new Map<string, Subject>();
  cluster.listeners.push(({ resource, old, next }) => {
    if (!old || !next) return;
    const edit = { resource, old, object: next };
    const [before, after] = [old, next].map(({ spec }: Specified) => spec?.template);
    if (isNative(resource)) nativeEdits.push(edit);
    else if (inspectorOf(resource).updates === "its own pods" && !jsonEqual(before, after))
      retemplated.set(ownerKey(edit), edit);
  });

  for (const { resource, old, object } of changed) {
    cluster.isAbout(resource);
    if (old) cluster.learn(resource, old);
    cluster.put(resource, object.metadata, object);
  }

  // Read these before the dry run changes the copy.
  const early = new Map<AppliedManifest, Partial<ObjectForecast>>();
  for (const subject of subjects.filter(({ error }) => !error))
    early.set(subject, { rolledBack: await cluster.decide((context) => rollbackForecast(subject, subjects, context)) });
  for (const subject of changed) {
    const { resource, object } = subject;
    const [before, after] = [subject.old, object].map((each) => (each as Replicated | undefined)?.spec?.replicas ?? 0);
    const resize = (isNative(resource) && subject.old && (after ?? 0) - (before ?? 0)) || undefined;
    const ahead = await cluster.decide((context) => releaseForecast(subject, changed, context));
    const around = await cluster.decide((context) => routesAndGates(subject, changed, context));
    const judges = await cluster.decide(({ view }) => inspectorOf(resource).judges?.(object, view));
    const effects = await cluster.decide(({ view }) => inspectorOf(resource).effects?.(object, subject.old, view));
    const newPods = await describeNewPods(cluster, subject);
    early.set(subject, { ...early.get(subject), ...ahead, ...around, judges, effects, resize, newPods });
  }
  const ended = await dryRun.run(mostWaves);
  const oversized = [...dryRun.oversized.values()];

  function outcomeOf(subject: AppliedManifest): ObjectForecast {
    const { resource, object, old, error } = subject;
    const { namespace: where, name } = object.metadata;
    const identity = { kind: resource.kind, namespace: where, name, warnings: subject.warnings };
    if (!changed.includes(subject))
      return { ...identity, ...early.get(subject), change: error ? "refused" : "none", error };
    const target = targetKeyOf(subject);
    const inspector = inspectorOf(resource);
    const wanted = target && reportedUnder(subject, changed) === subject ? target : ownerKey(subject);
    const concerns = ({ owner }: { readonly owner: Subject }): boolean => keysOf(owner).includes(wanted);
    const complete = ended && !oversized.some((owner) => concerns({ owner }));
    const touches = dryRun.touches.filter(concerns);
    const waves = wavesOf(touches.filter(({ wave }) => wave <= mostWaves));
    const steps = waves.flat();
    const hasPods = Boolean(target) || isNative(resource) || inspector.updates !== undefined;
    const recreated = steps.flatMap(({ action, reason }) => (action === "recreate" ? reason : []));
    const { because: ofRelease = [], ...foreseen } = early.get(subject) ?? {};
    const { effect, returned } = foreseen.rolledBack ?? {};
    const byTemplate = [(old && inspector.recreates?.(object, old)) ?? [], nativeRecreations(subject, nativeEdits)];
    // The template changes, but to the one that the pods run.
    const [declared = [], native = []] =
      (effect === "ends" && returned) || foreseen.release?.removes !== undefined ? [] : byTemplate;
    const own = [...declared, ...recreated, ...native];
    const because = own.length > 0 ? [...new Set(own)] : ofRelease;
    const withheld = [...retemplated.values()]
      .filter((owner) => complete && concerns({ owner }))
      .flatMap((owner) => withheldFrom(cluster, owner, touches));
    return {
      ...identity,
      withheld: withheld.length > 0 ? withheld : undefined,
      change: old ? "change" : "create",
      fields: old && changedFields(asWritten(resource, old), asWritten(resource, object)),
      method:
        because.length > 0 ? "recreate" : steps.some(({ action }) => action === "update") ? "in place" : undefined,
      because,
      waves: hasPods ? waves : undefined,
      ...foreseen,
      holds: obstaclesOf(dryRun.holds.filter(concerns), touches),
      unfinished:
        complete && isSimulated(subject) && waves.length + Number(old !== undefined) > 0
          ? obstaclesOf(dryRun.remaining.filter(concerns), touches)
          : [],
    };
  }
  return {
    objects: subjects.map(outcomeOf),
    complete: ended && oversized.length === 0,
    assumptions: [...early.values()].some(({ gates }) => gates) ? [...ASSUMPTIONS, GATES_PASS] : ASSUMPTIONS,
    warnings: oversized.map(
      ({ resource, object }) =>
        `${resource.kind} ${object.metadata.name} asks for more than the ${MOST_PODS} pods that a cluster holds, so only its first new pods are forecast`,
    ),
  };
}

export async function forecast(
  client: Client,
  given: readonly Manifest[],
  namespace: string,
  mostWaves: number,
  workers?: Workers,
): Promise<Forecast> {
  const { settings, warnings } = await findInstallation(client);
  const placed = given.map((manifest) => {
    const resource = resourceOf(manifest);
    const own = resource?.namespaced === false ? undefined : (manifest.metadata.namespace ?? namespace);
    return { resource, manifest: { ...manifest, metadata: { ...manifest.metadata, namespace: own } } };
  });
  const known = placed.filter(({ resource }) => resource);
  const everywhere = known.some(({ resource }) => resource && !resource.namespaced && inspectorOf(resource).updates);
  const namespaces = [...new Set(known.flatMap(({ manifest }) => manifest.metadata.namespace ?? []))];
  const cluster = copyOf(client, settings, everywhere ? undefined : namespaces, workers);
  const dryRun = new DryRun(cluster);
  const staged = known.map(
    ({ resource, manifest }) => resource && targetKeyOf({ resource, object: manifest as unknown as KubeObject }),
  );
  const isStaged = async (owner: Subject): Promise<boolean> =>
    staged.includes(ownerKey(owner)) ||
    (await cluster.decide(({ view }) => RELEASE_KINDS.some((kind) => kind.policyFor(owner, view)))) ||
    isRolledBack(client, owner);
  const input = placed.flatMap(({ resource, manifest }) =>
    resource ? { resource, object: manifest as unknown as KubeObject } : [],
  );
  const subjects: AppliedManifest[] = [];
  const skipped: string[] = [];
  for (const { resource, manifest } of placed) {
    const owner = resource && { resource, object: manifest as unknown as KubeObject };
    const isOurs = owner && (!isNative(resource) || (await isStaged(owner)));
    const taken = owner ? isOurs && resource : await namedResource(cluster, input, manifest);
    if (taken) subjects.push(await subjectOf({ client, cluster, settings, all: given }, taken, manifest));
    else skipped.push(`${manifest.kind} ${manifest.metadata.name}`);
  }
  const { objects, ...played } = await playOut(dryRun, subjects, subjects.filter(isChanged), mostWaves);
  return {
    objects,
    skipped,
    ...played,
    warnings: [...warnings, ...cluster.warnings, ...given.flatMap(suspicionsOf), ...played.warnings],
  };
}

/** A stored revision leaves out a container's `resources: {}`, so an undo would seem to change them. */
function withoutEmptyResources(object: KubeObject): KubeObject {
  const kept = (key: string, value: unknown): unknown =>
    key === "resources" && jsonEqual(value, {}) ? undefined : value;
  return JSON.parse(JSON.stringify(object, kept)) as KubeObject;
}

/** For a command's write to a workload or its policy, given as a dry run on the server returned it. Status counts too. */
export async function forecastWrite(
  client: Client,
  write: AppliedManifest,
  mostWaves: number,
  workers?: Workers,
): Promise<Forecast> {
  const { settings, warnings } = await findInstallation(client);
  const cluster = copyOf(client, settings, [write.object.metadata.namespace ?? ""], workers);
  const dryRun = new DryRun(cluster);
  const assumed = isSimulated(write) ? await carryOn(cluster, dryRun, write) : [];
  const played = await playOut(dryRun, [write], [write], mostWaves);
  const [before, after] = [write.old, write.object].map(
    (each) => each && withoutEmptyResources(asWritten(write.resource, each)),
  );
  const fields = before && after && changedFields(before, after);
  // A policy with no release under way moves no pod, of any kind.
  const isUnplayed = ({ release, rolledBack }: ObjectForecast): boolean =>
    !isSimulated(write) && (!targetKeyOf(write) || release !== undefined || rolledBack !== undefined);
  return {
    ...played,
    objects: played.objects.map((outcome) => ({ ...outcome, fields, unplayed: isUnplayed(outcome) || undefined })),
    skipped: [],
    warnings: [...warnings, ...cluster.warnings, ...assumed, ...played.warnings],
  };
}
