/** Stores every object in the version that an older OpenKruise has, and takes the newer version out of its CRD. */
import { createHash } from "node:crypto";
import { crdName, type Kind } from "#api/kind";
import { UNITED_DEPLOYMENTS, type UnitedDeployment } from "#api/united-deployment/schema";
import { accepted } from "#kube/client/client";
import { isObject, type JsonObject } from "#kube/json";
import { apiVersionOf, groupPath, type Resource } from "#kube/resource";
import { sleep } from "#kube/time";
import { DEFINITIONS, type Definition, editInstalled } from "../install/publish.ts";
import { editAll, repointOwners, rewriteIn } from "../uninstall/objects.ts";
import { HANDED_BACK } from "../uninstall/uninstall.ts";
import { editEntries } from "./pod-entries.ts";
import { type Migration, persistently, until } from "./steps.ts";

const OLDER = "v1alpha1";
/** Only the API server that we talk to says what it stores. Any others get this long to follow. */
const OTHER_SERVERS = 3000;

const older = <T>(resource: Resource<T>): Resource<T> => ({ ...resource, version: OLDER });

function editVersions(
  migration: Migration,
  kind: Kind,
  release: string,
  change: (versions: Definition["spec"]["versions"]) => object,
): Promise<void> {
  const { client } = migration;
  return persistently(migration, async () => {
    const crd = await client.get(DEFINITIONS, { name: crdName(kind) });
    if (!crd) throw new Error(`there is no CRD ${crdName(kind)}`);
    const metadata = { resourceVersion: crd.metadata.resourceVersion, annotations: { [HANDED_BACK]: release } };
    await editInstalled(client, DEFINITIONS, crd.metadata, { metadata, spec: change(crd.spec.versions) });
  });
}

/** Discovery shows the new hash only after the server has begun to store that version. */
function untilStoring(migration: Migration, { resource }: Kind): Promise<void> {
  const hash = createHash("sha256")
    .update(`${apiVersionOf(older(resource))}/${resource.kind}`)
    .digest();
  return until(migration, async () => {
    const { resources } = accepted(
      await migration.client.send({ method: "GET", path: groupPath(older(resource)) }),
    ) as {
      readonly resources: readonly { readonly name: string; readonly storageVersionHash?: string }[];
    };
    const stored = resources.find(({ name }) => name === resource.plural)?.storageVersionHash;
    return stored === hash.subarray(0, 8).toString("base64")
      ? undefined
      : `${resource.plural} are not stored as ${OLDER}`;
  });
}

/** A server-side apply fails on an object whose field owners name a version that is gone. */
async function relabelFieldOwners({ client }: Migration, { resource }: Kind): Promise<void> {
  const apiVersion = apiVersionOf(older(resource));
  await editAll(client, older(resource), (metadata) => {
    const { managedFields = [] } = metadata as { readonly managedFields?: readonly { readonly apiVersion?: string }[] };
    const stale = managedFields.some((owner) => owner.apiVersion !== apiVersion);
    return stale ? { managedFields: managedFields.map((owner) => ({ ...owner, apiVersion })) } : undefined;
  });
}

function flatStrategyOf({ spec }: UnitedDeployment): object | undefined {
  const { type, rollingUpdate } = spec?.template?.cloneSetTemplate?.spec?.updateStrategy ?? {};
  if (type !== "RollingUpdate" && !isObject(rollingUpdate)) return undefined;
  const { podUpdatePolicy = null, ...flat }: JsonObject = { ...rollingUpdate };
  return { ...flat, type: podUpdatePolicy, rollingUpdate: null };
}

/** Before 1.9 an embedded CloneSet has a flat strategy. A nested one would lose its pause and its in-place updates. */
async function flattenStrategies(migration: Migration): Promise<void> {
  const { client } = migration;
  // It would nest them again.
  await editEntries(migration, (entries) => entries.filter(({ name }) => name !== "muniteddeployment.kb.io"));
  await until(migration, async () => {
    let nested: string | undefined;
    for (const set of await client.list(older(UNITED_DEPLOYMENTS))) {
      const updateStrategy = flatStrategyOf(set);
      if (!updateStrategy) continue;
      nested = `the strategy of UnitedDeployment ${set.metadata.name} is still nested`;
      await client.patch(older(UNITED_DEPLOYMENTS), set.metadata, {
        metadata: { resourceVersion: set.metadata.resourceVersion },
        spec: { template: { cloneSetTemplate: { spec: { updateStrategy } } } },
      });
    }
    return nested;
  });
}

/** No controller may be running, or it would go on naming the newer version in owner references. */
export async function downgrade(migration: Migration, kinds: readonly Kind[], release: string): Promise<void> {
  for (const kind of kinds)
    await editVersions(migration, kind, release, (versions) => ({
      versions: versions.map((version) => ({ ...version, served: true, storage: version.name === OLDER })),
    }));
  for (const kind of kinds) await untilStoring(migration, kind);
  await sleep(migration.clock, OTHER_SERVERS, migration.signal);
  for (const kind of kinds) await rewriteIn(migration, kind, OLDER);
  await repointOwners(
    migration,
    kinds.map(({ resource }) => older(resource)),
  );
  // In one write: with no conversion, a second version would show each object under the wrong field names.
  for (const kind of kinds)
    await editVersions(migration, kind, release, (versions) => ({
      versions: versions.filter(({ name }) => name === OLDER),
      conversion: { strategy: "None", webhook: null },
    }));
  for (const kind of kinds) await persistently(migration, () => relabelFieldOwners(migration, kind));
  if (kinds.some(({ resource }) => resource === UNITED_DEPLOYMENTS)) await flattenStrategies(migration);
}
