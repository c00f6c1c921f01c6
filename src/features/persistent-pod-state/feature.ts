import { asks } from "#api/persistent-pod-state/annotations";
import { podStateKind } from "#api/persistent-pod-state/kind";
import { type PersistentPodState, POD_STATES } from "#api/persistent-pod-state/schema";
import { jsonEqual } from "#kube/json";
import { controllerOf, type KubeObject, keyOf } from "#kube/objects";
import { CONFIG_MAPS, NODES, PODS } from "#kube/resource";
import { type Controller, type Feature, forObject, labelsChanged, on, specChanged } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { itself, type View } from "#runtime/view";
import { type Reference, referenceTo } from "#workload/owners/controllers";
import { podSource } from "#workload/pod/pod";
import { type CachedNode, nodeSource } from "#workload/sources";
import { POD_STATE_WEBHOOKS } from "./admission.ts";
import { planGenerated } from "./generate.ts";
import { configurationSource, planCustomKinds } from "./generate-custom.ts";
import { planState } from "./plan.ts";
import { BUILT_IN, builtInSource, stateSource, statesFor } from "./target.ts";

/** The one key for all workloads of custom kinds. */
const CUSTOM = "custom-kinds";

function keysFor({ metadata }: KubeObject, view: View, workload: Reference | undefined): string[] {
  return workload ? statesFor(view, metadata.namespace, workload).flatMap(itself) : [];
}

function nodeChanged(old: CachedNode, next: CachedNode): boolean {
  return (
    labelsChanged(old, next) ||
    old.readySince !== next.readySince ||
    old.spec?.unschedulable !== next.spec?.unschedulable
  );
}

const controller: Controller = {
  name: "persistentpodstate-controller",
  for: on(stateSource),
  triggers: [
    // When one is deleted, another with the same target comes into force.
    on(stateSource, (state, view) => keysFor(state, view, state.spec?.targetRef), { matters: () => false }),
    on(podSource, (pod, view) => keysFor(pod, view, controllerOf(pod))),
    on(nodeSource, (_, view) => view.all(stateSource).flatMap(itself), { onDemand: true, matters: nodeChanged }),
    ...BUILT_IN.map((source) =>
      on(source, (workload, view) => keysFor(workload, view, referenceTo(source.resource, workload.metadata)), {
        matters: specChanged,
      }),
    ),
  ],
  plan: forObject(stateSource, planState),
};

function declarationChanged(old: KubeObject, next: KubeObject): boolean {
  const [a, b] = [old, next].map(({ metadata }) => [metadata.annotations, metadata.ownerReferences]);
  return specChanged(old, next) || !jsonEqual(a, b);
}

/** It may stand in the way of a workload by its name, or by its target. */
function generatorKeys({ metadata, spec }: PersistentPodState): string[] {
  const { namespace } = metadata;
  const target = spec?.targetRef ?? {};
  return [keyOf(metadata), builtInSource(target) ? keyOf({ namespace, name: target.name }) : CUSTOM];
}

const generator: Controller = {
  name: "persistentpodstate-generator",
  for: on(stateSource, generatorKeys, { matters: declarationChanged }),
  triggers: [
    ...BUILT_IN.map((source) =>
      on(source, (workload) => (asks(workload) ? itself(workload) : []), { matters: declarationChanged }),
    ),
    on(configurationSource, () => [CUSTOM]),
  ],
  plan: (key, context) => (key === CUSTOM ? planCustomKinds(context) : planGenerated(key, context)),
};

export const persistentPodState: Feature = {
  kinds: [podStateKind],
  controllers: [controller, generator],
  webhooks: POD_STATE_WEBHOOKS,
  permissions: [
    allow(POD_STATES, MANAGE),
    allow(POD_STATES, ["patch"], "status"),
    ...[PODS, NODES, CONFIG_MAPS, ...BUILT_IN.map(({ resource }) => resource)].map((resource) => allow(resource, READ)),
  ],
};
