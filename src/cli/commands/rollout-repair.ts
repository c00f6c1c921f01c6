/** Hands a Deployment back while no manager answers the webhook that guards it. */

import { parseGates } from "#api/gates";
import { holdOf } from "#api/rollout/hold";
import { RELEASE_FIELD_MANAGER, ROLLOUT_LABEL, WORKLOAD_WEBHOOKS } from "#api/rollout/keys";
import { retryingConflicts, revisionsOf } from "#features/rollout/commands";
import { entriesOf, unpark, withManagedFields } from "#features/rollout/hold/managed-fields";
import { adoptedHold, handedBack } from "#features/rollout/hold/record";
import { deploymentKind } from "#features/rollout/kinds/deployment";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { hasTrueMarkers } from "#features/rollout/markers";
import { valueAt } from "#features/rollout/styles/fields";
import { brokenOriginals, inflationFault, originalsOf } from "#features/rollout/styles/inflation";
import { celText } from "#kube/cel";
import { hasCode } from "#kube/errors";
import type { Deployment } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { DEPLOYMENTS, MUTATING_WEBHOOKS, type Resource } from "#kube/resource";
import { sleep, systemClock } from "#kube/time";
import type { ScopedConfiguration } from "#runtime/admission/scope/configuration";
import { NAMESPACE_NAME } from "#runtime/admission/scope/terms";
import { type Cluster, nameIn } from "../cluster.ts";

/** The API server takes a moment to pick up a changed webhook configuration. */
const SCOPE_DELAY = { tries: 20, pause: 500 };

/** The manager puts the scope right again when it returns. Resolves with what was taken out, if anything. */
function takeOutOfScope({ client, namespace }: Cluster, name: string): Promise<string | undefined> {
  return retryingConflicts(async () => {
    const configuration = await client.get(MUTATING_WEBHOOKS as Resource<ScopedConfiguration>, {
      name: WORKLOAD_WEBHOOKS,
    });
    if (!configuration?.webhooks?.length) return undefined;
    const hasCel = configuration.webhooks.some(({ matchConditions }) => matchConditions);
    const expression = `!(request.resource.resource == "deployments" && request.namespace == ${celText(namespace)} && request.name == ${celText(name)})`;
    const webhooks = configuration.webhooks.map((entry) => {
      const { matchConditions = [], namespaceSelector } = entry;
      const repeated = matchConditions.some((condition) => condition.expression === expression);
      if (hasCel)
        return repeated
          ? entry
          : {
              ...entry,
              matchConditions: [...matchConditions, { name: `repaired-${matchConditions.length}`, expression }],
            };
      const matchExpressions = [
        ...(namespaceSelector?.matchExpressions ?? []),
        { key: NAMESPACE_NAME, operator: "NotIn", values: [namespace] },
      ];
      return { ...entry, namespaceSelector: { ...namespaceSelector, matchExpressions } };
    });
    const { metadata } = configuration;
    await client.patch(MUTATING_WEBHOOKS, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion },
      webhooks,
    });
    return hasCel ? `Deployment ${name}` : `namespace ${namespace}, since this server cannot single out an object,`;
  });
}

/** Throws, before anything is written, if the Deployment's own settings are not all there. */
async function repaired(
  { client, namespace }: Cluster,
  name: string,
  undo: boolean,
): Promise<{ from: Deployment; to: ReleaseTarget }> {
  const from = await client.get(DEPLOYMENTS, { namespace, name });
  if (!from) throw new Error(`Deployment "${name}" not found in namespace "${namespace}"`);
  const stable = from.metadata.labels?.[ROLLOUT_LABEL.stableRevision];
  const hold = hasTrueMarkers(from)
    ? adoptedHold(deploymentKind, from, { stable }, { gates: parseGates(""), now: 0 })
    : undefined;
  const inflated = hold?.style === "min-ready";
  if (inflated && brokenOriginals(from).length > 0) throw new Error(inflationFault(from)?.message);
  const own = { ...hold?.own, ...(inflated && originalsOf(from)) };
  const to = hold ? handedBack(deploymentKind, from, { ...hold, own }) : from;
  if (!undo) return { from, to };
  const template = (await revisionsOf(client, deploymentKind, from, stable)).find((each) => each.stable)?.template;
  if (!template) throw new Error(`Deployment ${name} has no stable revision to go back to`);
  return { from, to: { ...to, spec: { ...to.spec, template } } };
}

/** With no webhook, the patch that restores the fields makes us their owner. A second one gives them back. */
function restoreOwners({ client }: Cluster, held: Deployment): Promise<void> {
  return retryingConflicts(async () => {
    const live = await client.get(DEPLOYMENTS, held.metadata);
    if (!live) return;
    const isSet = (path: string): boolean => valueAt(live.spec, path) !== undefined;
    const { metadata } = withManagedFields(live, unpark(entriesOf(held), holdOf(held)?.owners ?? [], isSet));
    const change = { ...mergeDiff(live.metadata, metadata), resourceVersion: metadata.resourceVersion };
    await client.patch(DEPLOYMENTS, metadata, { metadata: change }, { fieldManager: RELEASE_FIELD_MANAGER });
  });
}

export async function repair(
  cluster: Cluster,
  words: readonly string[],
  undo: boolean,
  say: (line: string) => void,
): Promise<void> {
  const name = nameIn(words, { resource: DEPLOYMENTS, shortNames: ["deploy"] });
  if (!(await cluster.client.get(DEPLOYMENTS, { namespace: cluster.namespace, name }))) {
    throw new Error(`Deployment "${name}" not found in namespace "${cluster.namespace}"`);
  }
  // First, so that an annotation which the next step finds broken can be put right by hand.
  const freed = await takeOutOfScope(cluster, name);
  if (freed) say(`Took ${freed} out of the webhook's scope until the manager returns.`);
  for (let tries = 1; ; tries++) {
    const { from, to } = await repaired(cluster, name, undo);
    const change = mergeDiff(from, to);
    if (!change) return say(`Deployment ${name} is not in a release.`);
    try {
      const guarded = {
        ...change,
        metadata: { ...(change.metadata as object), resourceVersion: from.metadata.resourceVersion },
      };
      await cluster.client.patch(DEPLOYMENTS, from.metadata, guarded, { fieldManager: RELEASE_FIELD_MANAGER });
      await restoreOwners(cluster, from);
      return say(
        `Deployment ${name} has its own settings back. Kubernetes now ${undo ? "returns it to the stable template" : "finishes the update"}, with no steps.`,
      );
    } catch (error) {
      if (!hasCode(error, 409, 500) || tries === SCOPE_DELAY.tries) throw error;
      await sleep(systemClock, SCOPE_DELAY.pause, cluster.signal);
    }
  }
}
