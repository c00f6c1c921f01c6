/** Tells the API server where the webhook server is, and which authority to trust for it. */
import { crdName } from "../api/kind.ts";
import { apply } from "../kube/apply.ts";
import type { Client } from "../kube/client.ts";
import { mergeDiff } from "../kube/patch.ts";
import { CRDS, type Resource } from "../kube/resource.ts";
import type { KubeObject, Manifest } from "../kube/types.ts";
import type { Feature } from "../runtime/feature.ts";
import { CONVERSION_PATH } from "../runtime/reviews.ts";
import {
  CONFIGURATIONS,
  clientConfig,
  crds,
  type Endpoint,
  webhookConfigurations,
  webhooksIn,
} from "./webhook-manifests.ts";

interface Configuration extends KubeObject {
  readonly webhooks?: readonly { readonly name: string; readonly clientConfig: object }[];
}

interface Definition extends KubeObject {
  readonly spec: { readonly conversion?: { readonly webhook?: { readonly clientConfig: object } } };
}

/** Touches only the `clientConfig` of our own entries, and only where it differs. */
export async function publish(client: Client, features: readonly Feature[], endpoint: Endpoint): Promise<void> {
  for (const kind of features.flatMap(({ kinds }) => kinds ?? [])) {
    const address = { name: crdName(kind) };
    const old = (await client.get(CRDS as Resource<Definition>, address))?.spec.conversion?.webhook;
    const change = old && mergeDiff(old.clientConfig, clientConfig(endpoint, CONVERSION_PATH));
    if (change) await client.patch(CRDS, address, { spec: { conversion: { webhook: { clientConfig: change } } } });
  }
  for (const { phase, resource, name } of CONFIGURATIONS) {
    const configuration = await client.get(resource as Resource<Configuration>, { name });
    if (!configuration)
      throw new Error(`${resource.kind} ${name} does not exist: apply \`trimtab manifests\`, or pass --install`);
    const webhooks = webhooksIn(features, phase).flatMap((webhook) => {
      const old = configuration.webhooks?.find((entry) => entry.name === webhook.name);
      const change = old && mergeDiff(old.clientConfig, clientConfig(endpoint, webhook.path));
      return change ? [{ name: webhook.name, clientConfig: change }] : [];
    });
    if (webhooks.length > 0) await client.patch(resource, { name }, { webhooks }, { type: "strategic" });
  }
}

export function namespaceManifest(name: string): Manifest {
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: { "control-plane": "openkruise" } } };
}

/** Creates or updates the CRDs and webhook configurations. It needs more rights than the manager's own role has. */
export async function install(
  client: Client,
  features: readonly Feature[],
  namespace: string,
  endpoint: Endpoint,
): Promise<void> {
  // A CRD that points at a Service cannot also be given a URL, so existing ones are redirected first.
  await publish(client, features, endpoint).catch(() => undefined);
  for (const manifest of [
    namespaceManifest(namespace),
    ...crds(features, endpoint),
    ...webhookConfigurations(features, endpoint),
  ]) {
    await apply(client, manifest);
  }
}
