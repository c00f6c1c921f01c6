/** Tells the API server where the webhook server is, and which authority to trust for it. */
import { AGENT_CONFIG_NAMESPACE } from "#api/images/secrets";
import { crdName, crdOf, type Kind } from "#api/kind";
import { apply } from "#kube/client/apply";
import { type Client, FIELD_MANAGER } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import type { Address, KubeObject, Manifest } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { CRDS, type Resource } from "#kube/resource";
import { CONVERSION_PATH } from "#runtime/admission/reviews";
import { type Feature, kindsIn } from "#runtime/feature";
import type { Endpoint } from "./webhook-manifests.ts";
import { CONFIGURATIONS, clientConfig, crds, webhookConfigurations, webhooksIn } from "./webhook-manifests.ts";

interface ClientConfig {
  readonly caBundle?: string;
  readonly service?: { readonly namespace: string };
}

export interface Configuration extends KubeObject {
  readonly webhooks?: readonly {
    readonly name: string;
    readonly clientConfig: ClientConfig;
    readonly rules?: readonly { readonly resources?: readonly string[] }[];
  }[];
}

export interface Definition extends KubeObject {
  readonly metadata: KubeObject["metadata"] & {
    readonly managedFields?: readonly { readonly manager?: string }[];
  };
  readonly spec: {
    readonly versions: readonly { readonly name: string; readonly served: boolean; readonly storage: boolean }[];
    readonly conversion?: { readonly webhook?: { readonly clientConfig: ClientConfig } };
  };
  readonly status?: { readonly storedVersions?: readonly string[] };
}

export const DEFINITIONS = CRDS as Resource<Definition>;

/** On a CRD that `trimtab uninstall` has reduced to its storage version. */
const UNINSTALLED = "trimtab.io/uninstalled";

export function storageVersionOf({ spec }: Definition): string | undefined {
  return spec.versions.find(({ storage }) => storage)?.name;
}

/** Changes fields that belong to whoever installed the object, and disowns them, so that its next apply meets no conflict. */
export async function editInstalled<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  address: Address,
  patch: object,
): Promise<T> {
  const edited = await client.patch(resource, address, patch);
  const owners = (edited.metadata as Definition["metadata"]).managedFields ?? [];
  const managedFields = owners.filter(({ manager }) => manager !== FIELD_MANAGER);
  if (managedFields.length === 0 || managedFields.length === owners.length) return edited;
  return client.patch(resource, address, { metadata: { managedFields } });
}

export function editDefinition(
  client: Client,
  crd: Definition,
  spec: object,
  uninstalled: boolean,
): Promise<Definition> {
  const { name, resourceVersion } = crd.metadata;
  const annotations = { [UNINSTALLED]: uninstalled ? "true" : null };
  return editInstalled(client, DEFINITIONS, { name }, { metadata: { resourceVersion, annotations }, spec });
}

/** Undoes `trimtab uninstall`. Helm 3 does not: it compares a CRD with its own last manifest, not with the cluster. */
function restore(client: Client, kind: Kind, crd: Definition, endpoint: Endpoint): Promise<Definition> {
  const { conversion } = crdOf(kind, clientConfig(endpoint, CONVERSION_PATH)).spec as Definition["spec"];
  const ours = new Set(kind.versions.map(({ name }) => name));
  const versions = crd.spec.versions.map((version) => ({
    ...version,
    served: version.served || ours.has(version.name),
  }));
  return editDefinition(client, crd, { versions, ...(!crd.spec.conversion?.webhook && { conversion }) }, false);
}

/** An install that is older than the kind has no webhook for it, and its role does not cover the CRD. */
async function readDefinition(client: Client, kind: Kind): Promise<Definition | undefined> {
  try {
    return await client.get(DEFINITIONS, { name: crdName(kind) });
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    const entries = (await configurations(client)).flatMap(({ live }) => live.webhooks ?? []);
    const rules = entries.flatMap((entry) => entry.rules ?? []);
    if (rules.some(({ resources }) => resources?.includes(kind.resource.plural))) throw error;
    return undefined;
  }
}

/** The `clientConfig` of each CRD that has conversion, by name, after restoring any that was uninstalled. */
async function conversions(
  client: Client,
  features: readonly Feature[],
  endpoint: Endpoint,
): Promise<Map<string, ClientConfig>> {
  const found = new Map<string, ClientConfig>();
  for (const kind of kindsIn(features).filter(({ versions }) => versions.length > 1)) {
    const stored = await readDefinition(client, kind);
    const crd = stored?.metadata.annotations?.[UNINSTALLED] ? await restore(client, kind, stored, endpoint) : stored;
    if (crd?.spec.conversion?.webhook) found.set(crd.metadata.name, crd.spec.conversion.webhook.clientConfig);
  }
  return found;
}

async function configurations(client: Client): Promise<((typeof CONFIGURATIONS)[number] & { live: Configuration })[]> {
  const found = [];
  for (const configuration of CONFIGURATIONS) {
    const { resource, name } = configuration;
    const live = await client.get(resource as Resource<Configuration>, { name });
    if (!live)
      throw new Error(`${resource.kind} ${name} does not exist: apply \`trimtab manifests\`, or pass --install`);
    found.push({ ...configuration, live });
  }
  return found;
}

async function publishInDefinitions(
  client: Client,
  features: readonly Feature[],
  endpoint: Endpoint,
): Promise<boolean> {
  let changed = false;
  for (const [name, old] of await conversions(client, features, endpoint)) {
    const change = mergeDiff(old, clientConfig(endpoint, CONVERSION_PATH));
    if (!change) continue;
    await client.patch(CRDS, { name }, { spec: { conversion: { webhook: { clientConfig: change } } } });
    changed = true;
  }
  return changed;
}

/** Touches only the `clientConfig` of our own entries, and only where it differs. Resolves with whether any did. */
export async function publish(client: Client, features: readonly Feature[], endpoint: Endpoint): Promise<boolean> {
  let changed = false;
  // These come first: where they are missing Trimtab is not installed, and its CRDs are to be left alone.
  for (const { phase, resource, name, live } of await configurations(client)) {
    const webhooks = webhooksIn(features, phase).flatMap((webhook) => {
      const old = live.webhooks?.find((entry) => entry.name === webhook.name);
      const change = old && mergeDiff(old.clientConfig, clientConfig(endpoint, webhook.path));
      return change ? [{ name: webhook.name, clientConfig: change }] : [];
    });
    if (webhooks.length === 0) continue;
    const { resourceVersion } = live.metadata;
    await client.patch(resource, { name }, { metadata: { resourceVersion }, webhooks }, { type: "strategic" });
    changed = true;
  }
  return (await publishInDefinitions(client, features, endpoint)) || changed;
}

/** For certificates that someone else publishes: the name of an object whose `caBundle` lacks the authority. */
export async function distrusting(
  client: Client,
  features: readonly Feature[],
  endpoint: Endpoint,
  authority: string,
): Promise<string | undefined> {
  const lacks = (config: ClientConfig | undefined): boolean =>
    !Buffer.from(config?.caBundle ?? "", "base64").includes(authority.trim());
  for (const { name, live } of await configurations(client))
    if (live.webhooks?.some((entry) => lacks(entry.clientConfig))) return name;
  return [...(await conversions(client, features, endpoint))].find(([, config]) => lacks(config))?.[0];
}

export const AGENT_NAMESPACE: Manifest = {
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: AGENT_CONFIG_NAMESPACE },
};

export function namespaceManifest(name: string): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { "control-plane": "openkruise" } } };
}

/** Creates or updates the CRDs and webhook configurations. It needs more rights than the manager's own role has. */
export async function install(client: Client, features: readonly Feature[], endpoint: Endpoint): Promise<void> {
  // A CRD that points at a Service cannot also be given a URL, so existing ones are redirected first.
  if (endpoint.ca) await publishInDefinitions(client, features, endpoint);
  for (const manifest of [...crds(features, endpoint), ...webhookConfigurations(features, endpoint)])
    await apply(client, manifest);
}
