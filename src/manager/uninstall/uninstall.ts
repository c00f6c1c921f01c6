/** Takes the manager out of a cluster's request paths, and leaves every object and pod in working order. */
import { crdName, type Kind } from "#api/kind";
import type { Client } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { type KubeObject, keyOf } from "#kube/objects";
import { apiVersionOf, type Resource, sameResource, splitApiVersion } from "#kube/resource";
import type { Clock } from "#kube/time";
import { type Feature, kindsIn } from "#runtime/feature";
import { type Configuration, DEFINITIONS, editDefinition } from "../install/publish.ts";
import { CONFIGURATIONS } from "../install/webhook-manifests.ts";
import { NAMES } from "../names.ts";
import { type LeaseAddress, seizeLease } from "./lease.ts";

const MANAGER_OWNED = "app.kubernetes.io/managed-by=trimtab-manager";
const MOST_LISTED = 10;

export interface Uninstalling {
  readonly features: readonly Feature[];
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Go ahead although work is under way. */
  readonly force: boolean;
  progress(this: void, line: string): void;
}

/** Page by page, because a cluster's pods may not fit in memory. A kind that is not installed has no objects. */
async function select<T>(
  client: Client,
  resource: Resource,
  pick: (object: KubeObject) => T | undefined,
): Promise<T[]> {
  const picked: T[] = [];
  await client
    .listPages(resource as Resource<KubeObject>, {}, (items) => picked.push(...items.flatMap((o) => pick(o) ?? [])))
    .catch((cause: unknown) => {
      if (!hasCode(cause, 404)) throw new Error(`cannot list ${resource.plural}`, { cause });
    });
  return picked;
}

async function refuseIfUnderWay({ features, client, force }: Uninstalling): Promise<void> {
  if (force) return;
  const found: string[] = [];
  for (const work of new Set(features.flatMap(({ removal }) => removal?.underWay ?? []))) {
    const { resource, slimmer } = work.source;
    const slim = slimmer();
    const lines = await select(client, resource, (object) => {
      const doing = work.describe(slim(object));
      return doing && `  ${resource.kind} ${keyOf(object.metadata)} ${doing}`;
    });
    found.push(...lines.slice(0, MOST_LISTED));
    if (lines.length > MOST_LISTED) found.push(`  and ${lines.length - MOST_LISTED} more ${resource.plural}`);
  }
  const advice =
    "Let it finish or revert it, then try again. --force goes ahead, and may leave these pods unready and these workloads held.";
  if (found.length > 0)
    throw new Error(["nothing was removed, because work is under way:", ...found, advice].join("\n"));
}

/** Applies a change to the metadata of every object that needs one, and resolves with how many did. */
async function editAll(
  client: Client,
  resource: Resource,
  change: (metadata: KubeObject["metadata"]) => object | undefined,
): Promise<number> {
  const needing = await select(client, resource, ({ metadata }) => change(metadata) && metadata);
  for (const listed of needing) {
    for (let metadata: KubeObject["metadata"] | undefined = listed, tries = 1; metadata && change(metadata); tries++) {
      try {
        const { resourceVersion } = metadata;
        await client.patch(resource, listed, { metadata: { resourceVersion, ...change(metadata) } });
        break;
      } catch (cause) {
        if (!hasCode(cause, 404, 409) || tries === 10)
          throw new Error(`cannot update ${resource.kind} ${keyOf(listed)}`, { cause });
        metadata = (await client.get(resource as Resource<KubeObject>, listed))?.metadata;
      }
    }
  }
  return needing.length;
}

/** It needs conversion, and so a manager that is still serving, only if the CRD says that older objects may exist. */
async function rewriteInStorageVersion({ client, progress }: Uninstalling, kind: Kind): Promise<void> {
  const { resource } = kind;
  const crd = await client.get(DEFINITIONS, { name: crdName(kind) });
  if (!crd) return;
  if (crd.spec.versions.find(({ storage }) => storage)?.name !== resource.version)
    throw new Error(`${crdName(kind)} does not store ${resource.version}, so it is not this release's CRD`);
  if (crd.status?.storedVersions?.every((version) => version === resource.version)) return;
  // Any write stores the whole object anew. One to the status meets no admission rule that could refuse it.
  const subresource = kind.versions.every(({ fields }) => fields.status) ? "status" : undefined;
  const objects = await select(client, resource, ({ metadata: { namespace, name } }) => ({ namespace, name }));
  for (const address of objects) {
    await client.patch(resource, address, {}, { subresource }).catch((cause: unknown) => {
      if (!hasCode(cause, 404)) throw new Error(`cannot rewrite ${resource.kind} ${keyOf(address)}`, { cause });
    });
  }
  await client.patch(
    DEFINITIONS,
    crd.metadata,
    { status: { storedVersions: [resource.version] } },
    { subresource: "status" },
  );
  progress(`Rewrote ${objects.length} ${resource.plural} as ${resource.version}`);
}

/** The garbage collector looks an owner up in the version that a reference names, and may take a 404 for its absence. */
async function repointOwners({ features, client, progress }: Uninstalling, kinds: readonly Kind[]): Promise<void> {
  const dependents = [...features.flatMap(({ removal }) => removal?.dependents ?? []), ...kinds.map((k) => k.resource)];
  for (const resource of dependents.filter((a, i) => dependents.findIndex((b) => sameResource(a, b)) === i)) {
    const count = await editAll(client, resource, ({ ownerReferences: old = [] }) => {
      const ownerReferences = old.map((owner) => {
        const { group, version } = splitApiVersion(owner.apiVersion);
        const stored = kinds.find((k) => k.resource.kind === owner.kind && k.resource.group === group)?.resource;
        return stored && stored.version !== version ? { ...owner, apiVersion: apiVersionOf(stored) } : owner;
      });
      return ownerReferences.some((owner, i) => owner !== old[i]) ? { ownerReferences } : undefined;
    });
    if (count > 0) progress(`Pointed the owner references of ${count} ${resource.plural} at the storage version`);
  }
}

async function removeWebhooks({ client, progress }: Uninstalling): Promise<void> {
  const remove = async (resource: Resource, object: KubeObject | undefined): Promise<void> => {
    if (object && (await client.delete(resource, object))) progress(`Removed ${resource.kind} ${object.metadata.name}`);
  };
  // The static ones go first: the manager makes the others from them.
  for (const { resource, name } of CONFIGURATIONS) await remove(resource, await client.get(resource, { name }));
  for (const { resource } of CONFIGURATIONS)
    for (const object of await client.list(resource, { labelSelector: MANAGER_OWNED })) await remove(resource, object);
}

async function removeFinalizers({ features, client, progress }: Uninstalling): Promise<void> {
  for (const { resource, name } of features.flatMap(({ removal }) => removal?.finalizers ?? [])) {
    const count = await editAll(client, resource, ({ finalizers }) =>
      finalizers?.includes(name) ? { finalizers: finalizers.filter((other) => other !== name) } : undefined,
    );
    if (count > 0) progress(`Removed the finalizer ${name} from ${count} ${resource.plural}`);
  }
}

async function serveStorageVersionAlone({ client, progress }: Uninstalling, kind: Kind): Promise<void> {
  const crd = await client.get(DEFINITIONS, { name: crdName(kind) });
  if (!crd || (!crd.spec.conversion?.webhook && crd.spec.versions.every(({ served, storage }) => served === storage)))
    return;
  const versions = crd.spec.versions.map((version) => ({ ...version, served: version.storage }));
  await editDefinition(client, crd, { versions, conversion: { strategy: "None", webhook: null } }, true);
  progress(`${crdName(kind)} now serves ${kind.resource.version} alone`);
}

/** Where the webhooks point, so that a forgotten flag cannot leave the manager running. */
export async function installedNamespace(client: Client): Promise<string> {
  const [{ resource, name }] = CONFIGURATIONS;
  const configuration = await client.get(resource as Resource<Configuration>, { name });
  return configuration?.webhooks?.[0]?.clientConfig.service?.namespace ?? NAMES.namespace;
}

/** Every step can be repeated, so an uninstall that was cut short is finished by running it again. */
export async function uninstall(uninstalling: Uninstalling, lease: LeaseAddress): Promise<void> {
  const kinds = kindsIn(uninstalling.features);
  await refuseIfUnderWay(uninstalling);
  const hold = await seizeLease(uninstalling, lease);
  const held = { ...uninstalling, client: uninstalling.client.until(hold.signal) };
  try {
    // The leader may have begun something in its last moments.
    await refuseIfUnderWay(held);
    for (const kind of kinds) await rewriteInStorageVersion(held, kind);
  } catch (error) {
    await hold.giveBack();
    throw error;
  }
  try {
    await removeWebhooks(held);
    await removeFinalizers(held);
    await repointOwners(held, kinds);
    for (const kind of kinds) await serveStorageVersionAlone(held, kind);
  } finally {
    await hold.letExpire();
  }
}
