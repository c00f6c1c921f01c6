/** Generation for the custom kinds. No cache has them, so one plan lists them all from time to time. */
import { accepted, METADATA_LIST } from "#kube/client/client";
import { type KubeObject, keyOf, type List } from "#kube/objects";
import { CONFIG_MAPS, pathOf } from "#kube/resource";
import type { Context } from "#runtime/context";
import { mergeAll, type Plan } from "#runtime/plan";
import { askOne, type Source } from "#runtime/view";
import { discoverKind } from "#workload/owners/controllers";
import { CONFIGURATION, configurationOf, type ListedKind, listedKinds } from "#workload/owners/custom-kinds";
import { slimMetadata } from "#workload/sources";
import { NOT_GENERATED, planFor } from "./generate.ts";
import { builtInSource, CUSTOM_KINDS, CUSTOM_POLL, notReadable } from "./target.ts";

/** It only wakes the plan, which reads the one in the manager's namespace. */
export const configurationSource: Source = {
  resource: CONFIG_MAPS,
  fieldSelector: `metadata.name=${CONFIGURATION}`,
  slimmer:
    () =>
    ({ metadata }) => ({ metadata: slimMetadata(metadata, {}) }),
};

const obstacle = (message: string): Plan => ({
  waits: [{ reason: NOT_GENERATED, message, event: "Warning", passive: true }],
});

function planKind({ group = "", kind }: ListedKind, { view }: Context): Plan {
  const reference = { apiVersion: `${group}/v1`, kind };
  if (builtInSource(reference)) return {};
  const { resource } = discoverKind(view, reference) ?? {};
  if (!resource?.namespaced) return obstacle(`the cluster serves no namespaced kind ${kind} in the group "${group}"`);
  const response = askOne(view, { method: "GET", path: pathOf(resource), accept: METADATA_LIST });
  if (response.code === 403) return obstacle(notReadable(resource));
  const parts = ((accepted(response) as List<KubeObject>).items ?? []).map((object) => {
    const { actions, waits = [] } = planFor({ resource, object }, view);
    // The events of waits go to the ConfigMap, so they have to name the workload.
    return {
      actions,
      waits: waits.map((wait) => ({ ...wait, message: `${kind} ${keyOf(object.metadata)}: ${wait.message}` })),
    };
  });
  return mergeAll(parts);
}

export function planCustomKinds(context: Context): Plan {
  const object = context.view.get(configurationSource, configurationOf(context));
  if (!object) return {};
  const kinds = listedKinds(CUSTOM_KINDS, context);
  const plans = typeof kinds === "string" ? [obstacle(kinds)] : kinds.map((kind) => planKind(kind, context));
  const wakeAt = typeof kinds === "string" || kinds.length === 0 ? undefined : context.now + CUSTOM_POLL;
  return { owner: { resource: CONFIG_MAPS, object }, ...mergeAll(plans), wakeAt };
}
