/** From manifests to a forecast: ask the server what it would store, then let the controllers loose on a copy. */
import { toStored } from "../../api/kind.ts";
import { ROLLOUTS } from "../../api/rollout/kind.ts";
import type { Rollout } from "../../api/rollout/schema.ts";
import { SIDECARSETS } from "../../api/sidecarset/kind.ts";
import type { SidecarSet } from "../../api/sidecarset/schema.ts";
import type { ReleaseTarget } from "../../features/rollout/kinds/kind.ts";
import { kindFor, WORKLOAD_KINDS } from "../../features/rollout/kinds/kinds.ts";
import { isInRelease } from "../../features/rollout/markers.ts";
import { rolloutOf } from "../../features/rollout/sources.ts";
import type { Client } from "../../kube/client/client.ts";
import { ApiError } from "../../kube/errors.ts";
import { differences, jsonEqual } from "../../kube/json.ts";
import { controllerOf, keyOf } from "../../kube/meta.ts";
import { type Resource, sameResource, splitApiVersion } from "../../kube/resource.ts";
import type { KubeObject, Manifest } from "../../kube/types.ts";
import { KINDS } from "../catalog.ts";
import { ClusterCopy } from "../cluster/cluster-copy.ts";
import { findInstallation } from "../cluster/installation.ts";
import { heldBack, podCounts } from "../why/status-facts.ts";
import { type Applied, dryApply } from "./apply.ts";
import { DryRun, type Owner, ownerKey, type PodChange } from "./dry-run.ts";
import { asWritten, releaseOf, releaseUnder } from "./native.ts";
import { changedFields, type Forecast, type ObjectForecast, obstaclesOf, type Specified, wavesOf } from "./report.ts";
import { newPodOf, newPodsUnder } from "./sidecars.ts";

const NATIVE = WORKLOAD_KINDS.map(({ resource }): Resource => resource).filter(({ group }) => group === "apps");

/** Other kinds take part only by what they hold back or add to new pods. */
const ROLLED = ["CloneSet", "DaemonSet", "Deployment", "SidecarSet", "StatefulSet", "UnitedDeployment"];

const POD_OWNERS = ["CloneSet", "DaemonSet", "StatefulSet"];

const ASSUMPTIONS = [
  "new and updated pods find a node and become ready, each wave together; other pods stay as they are",
  "hooks are released and steps are approved when they are reached, and nothing else changes meanwhile",
];

interface AppliedManifest extends Owner, Partial<Applied> {
  readonly error?: string;
}

function resourceOf({ apiVersion, kind }: Manifest): Resource | undefined {
  const { group } = splitApiVersion(apiVersion);
  return [...KINDS.map(({ resource }) => resource), ...NATIVE].find(
    (each) => each.group === group && each.kind === kind,
  );
}

async function subjectOf(client: Client, resource: Resource, manifest: Manifest): Promise<AppliedManifest> {
  const { version } = splitApiVersion(manifest.apiVersion);
  const kind = KINDS.find((each) => each.resource === resource);
  const stored = (object: KubeObject): KubeObject => (kind ? toStored(kind, version, object) : object);
  try {
    const { old, next, warnings } = await dryApply(client, { ...resource, version } as Resource<KubeObject>, manifest);
    return { resource, object: stored(next), old: old && stored(old), warnings };
  } catch (error) {
    if (!(error instanceof ApiError) || error.code === 401 || / is forbidden: User /.test(error.message)) throw error;
    const unserved = error.code === 404 && !error.status.details?.name;
    const message = unserved ? `the cluster does not serve ${manifest.kind} in ${manifest.apiVersion}` : error.message;
    return { resource, object: manifest as unknown as KubeObject, error: message };
  }
}

/** The keys under which an owner's doings are reported: its own, its controller's, and for a Rollout its workload's. */
function keysOf(owner: Owner): string[] {
  const { namespace } = owner.object.metadata;
  const related = sameResource(owner.resource, ROLLOUTS)
    ? (owner.object as Rollout).spec.workloadRef
    : controllerOf(owner.object);
  const key =
    related &&
    `${splitApiVersion(related.apiVersion).group}/${related.kind}/${keyOf({ namespace, name: related.name })}`;
  return [ownerKey(owner), ...(key ? [key] : [])];
}

/** A change to a UnitedDeployment reaches native workloads too, and those always recreate. */
function nativeRecreations(
  subject: AppliedManifest,
  edits: readonly (Owner & { readonly old: Specified })[],
): string[] {
  return edits
    .filter((edit) => keysOf(edit).includes(ownerKey(subject)))
    .flatMap(({ resource, old, object }) =>
      differences(old.spec?.template, (object as Specified).spec?.template, "spec.template")
        .slice(0, 1)
        .map((field) => `${field} changes, and a ${resource.kind} always recreates its pods`),
    );
}

/** A UnitedDeployment that takes another kind of template replaces its workloads, whose new pods the dry run may not show. */
function kindChange({ resource, old, object }: AppliedManifest): string[] {
  const [before, after] = [old, object].map((each?: Specified) => Object.keys(each?.spec?.template ?? {}).join());
  return resource.kind === "UnitedDeployment" && before && before !== after
    ? [`spec.template.${before} gives way to ${after}`]
    : [];
}

/** Behind a full partition or under OnDelete no pod takes the new template, so the dry run shows no method. */
function withheldFrom(cluster: ClusterCopy, workload: Owner, touches: readonly PodChange[]): string[] {
  const { resource, object } = workload;
  const steps = wavesOf(touches.filter(({ owner }) => ownerKey(owner) === ownerKey(workload))).flat();
  const atEnd: object = cluster.whole(resource, object.metadata) ?? {};
  if (podCounts(atEnd).old <= 0 || steps.some(({ action }) => action === "update" || action === "recreate")) return [];
  const fact = `the new template reaches none of the pods that ${resource.kind} ${object.metadata.name} has`;
  return [[fact, ...heldBack(atEnd).map(({ message }) => message)].join(": ")];
}

async function describeNewPods(
  cluster: ClusterCopy,
  { resource, object }: AppliedManifest,
): Promise<ObjectForecast["newPods"]> {
  if (sameResource(resource, SIDECARSETS)) return newPodsUnder(cluster, object as SidecarSet);
  const { metadata, spec } = object as Specified;
  return (
    spec?.template?.spec?.containers &&
    newPodOf(cluster, `${resource.kind} ${keyOf(metadata)}`, metadata.namespace, spec.template)
  );
}

/** What a Rollout does is reported under its workload, if that changes too. */
function speakerFor(rollout: AppliedManifest, changed: readonly AppliedManifest[]): AppliedManifest {
  return changed.find((other) => ownerKey(other) === keysOf(rollout)[1]) ?? rollout;
}

function isChanged({ old, object, error }: AppliedManifest): boolean {
  const meaning = ({ metadata: { labels, annotations }, spec }: Specified): unknown => [labels, annotations, spec];
  return !error && (!old || !jsonEqual(meaning(old), meaning(object)));
}

export async function forecast(
  client: Client,
  given: readonly Manifest[],
  namespace: string,
  mostWaves: number,
): Promise<Forecast> {
  const { settings, warnings } = await findInstallation(client);
  const placed = given.map((manifest) => {
    const resource = resourceOf(manifest);
    const own = resource?.namespaced === false ? undefined : (manifest.metadata.namespace ?? namespace);
    return { resource, manifest: { ...manifest, metadata: { ...manifest.metadata, namespace: own } } };
  });
  const known = placed.filter(({ resource }) => resource);
  const everywhere = known.some(({ resource }) => resource && sameResource(resource, SIDECARSETS));
  const namespaces = [...new Set(known.flatMap(({ manifest }) => manifest.metadata.namespace ?? []))];
  // No agent pulls in the cluster, and pulling ahead changes only when a pod is updated.
  const gates = {
    ...settings.gates,
    PreDownloadImageForInPlaceUpdate: false,
    PreDownloadImageForDaemonSetUpdate: false,
  };
  const cluster = new ClusterCopy(client, { ...settings, gates }, everywhere ? undefined : namespaces);
  const dryRun = new DryRun(cluster);
  const nativeEdits: (Owner & { readonly old: Specified })[] = [];
  const retemplated = new Map<string, Owner>();
  cluster.listeners.push(({ resource, old, next }) => {
    if (!old || !next) return;
    const edit = { resource, old, object: next };
    const [before, after] = [old, next].map(({ spec }: Specified) => spec?.template);
    if (NATIVE.some((each) => sameResource(each, resource))) nativeEdits.push(edit);
    else if (POD_OWNERS.includes(resource.kind) && !jsonEqual(before, after)) retemplated.set(ownerKey(edit), edit);
  });

  const staged = known.flatMap(({ resource, manifest }) =>
    resource === ROLLOUTS ? keysOf({ resource, object: manifest as unknown as KubeObject }) : [],
  );
  const isStaged = async (owner: Owner): Promise<boolean> =>
    staged.includes(ownerKey(owner)) ||
    (await cluster.decide(({ view }) => rolloutOf(owner.resource, owner.object.metadata, view))) !== undefined;
  const subjects: AppliedManifest[] = [];
  const skipped: string[] = [];
  for (const { resource, manifest } of placed) {
    const owner = resource && { resource, object: manifest as unknown as KubeObject };
    const isOurs = owner && (!NATIVE.includes(resource) || (await isStaged(owner)));
    if (isOurs) subjects.push(await subjectOf(client, resource, manifest));
    else skipped.push(`${manifest.kind} ${manifest.metadata.name}`);
  }
  const changed = subjects.filter(isChanged);
  for (const { resource, old, object } of changed) {
    cluster.isAbout(resource);
    if (old) cluster.learn(resource, old);
    cluster.put(resource, object.metadata, object);
  }

  // These are read before the dry run moves the cluster on.
  const early = new Map<AppliedManifest, Partial<ObjectForecast>>();
  for (const subject of changed) {
    const { resource, object } = subject;
    const release = await cluster.decide((context) => {
      const rollout =
        NATIVE.includes(resource) && isInRelease(object)
          ? rolloutOf(resource, object.metadata, context.view)
          : undefined;
      return rollout && releaseOf(rollout, object as ReleaseTarget, context);
    });
    const [before, after] = [subject.old, object].map(
      (each) => (each as ReleaseTarget | undefined)?.spec.replicas ?? 0,
    );
    const resize = (NATIVE.includes(resource) && subject.old && (after ?? 0) - (before ?? 0)) || undefined;
    const edited = changed.find((each) => each.resource === ROLLOUTS && speakerFor(each, changed) === subject);
    const staging = edited && (await cluster.decide((context) => releaseUnder(edited.object as Rollout, context)));
    early.set(subject, { release, ...staging, resize, newPods: await describeNewPods(cluster, subject) });
  }
  const complete = await dryRun.run(mostWaves);

  function outcomeOf(subject: AppliedManifest): ObjectForecast {
    const { resource, object, old, error } = subject;
    const { namespace: where, name } = object.metadata;
    const identity = { kind: resource.kind, namespace: where, name, warnings: subject.warnings };
    if (!changed.includes(subject)) return { ...identity, change: error ? "refused" : "none", error };
    const target =
      sameResource(resource, ROLLOUTS) && kindFor((object as Rollout).spec.workloadRef) && keysOf(subject)[1];
    const wanted = target && speakerFor(subject, changed) === subject ? target : ownerKey(subject);
    const concerns = ({ owner }: { readonly owner: Owner }): boolean => keysOf(owner).includes(wanted);
    const touches = dryRun.touches.filter(concerns);
    const waves = wavesOf(touches.filter(({ wave }) => wave <= mostWaves));
    const steps = waves.flat();
    const hasPods = Boolean(target) || ROLLED.includes(resource.kind);
    const recreated = steps.flatMap(({ action, reason }) => (action === "recreate" ? reason : []));
    const { because: staging = [], ...foreseen } = early.get(subject) ?? {};
    const own = [...kindChange(subject), ...recreated, ...nativeRecreations(subject, nativeEdits)];
    const because = own.length > 0 ? [...new Set(own)] : staging;
    const simulated = !NATIVE.includes(resource) && !(target && target.startsWith("apps/"));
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
        complete && simulated && waves.length + Number(old !== undefined) > 0
          ? obstaclesOf(dryRun.remaining.filter(concerns), touches)
          : [],
    };
  }
  return {
    objects: subjects.map(outcomeOf),
    skipped,
    complete,
    assumptions: ASSUMPTIONS,
    warnings: [...warnings, ...cluster.warnings],
  };
}
