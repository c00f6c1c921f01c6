import { workloadSpreadKind } from "../../api/workload-spread/kind.ts";
import { WORKLOAD_SPREADS } from "../../api/workload-spread/schema.ts";
import { jsonEqual } from "../../kube/json.ts";
import { controllerOf, type KubeObject } from "../../kube/objects.ts";
import { CONFIG_MAPS, NODES, PODS } from "../../kube/resource.ts";
import { type Controller, type Feature, forObject, on } from "../../runtime/feature.ts";
import { allow, READ } from "../../runtime/permissions.ts";
import { mergePlans } from "../../runtime/plan.ts";
import { itself, type View } from "../../runtime/view.ts";
import { replicaSetSource } from "../../workload/native/deployment.ts";
import {
  REPLICATED_SOURCES,
  type Reference,
  referenceKey,
  referenceTo,
  sourceOf,
} from "../../workload/owners/controllers.ts";
import { podSource } from "../../workload/pod/pod.ts";
import { nodeSource, spreadSource } from "../../workload/sources.ts";
import { TEMPLATE_CHECK_PERMISSION } from "../../workload/templates/admission.ts";
import { SPREAD_WEBHOOKS } from "./admission.ts";
import { byAwaitedSpread, releaseDepartedPods } from "./departed-pods.ts";
import { spreadsIn, VERSIONED_KINDS } from "./membership.ts";
import { planSpread } from "./plan.ts";
import { spreadIsOn } from "./pod-rules.ts";
import { TARGET_KINDS, targetKindOf } from "./target.ts";

/** The spreads that may be over an object. Any in its namespace with a custom target may. */
function spreadsOver(object: KubeObject, view: View, own?: Reference): string[] {
  const { namespace } = object.metadata;
  const spreads = spreadsIn(view, namespace);
  if (spreads.length === 0) return [];
  const owner = controllerOf(object);
  const set =
    owner && sourceOf(owner) === replicaSetSource && view.peek(replicaSetSource, { namespace, name: owner.name });
  const keys = [own, owner, set && controllerOf(set)].map((each) => each && referenceKey(namespace, each));
  return spreads
    .filter(({ spec: { targetRef } }) => !targetKindOf(targetRef) || keys.includes(referenceKey(namespace, targetRef)))
    .flatMap(itself);
}

const shapeOf = ({ metadata }: KubeObject): unknown => [
  metadata.generation,
  metadata.ownerReferences,
  metadata.annotations,
];

const controller: Controller = {
  name: "workloadspread-controller",
  inDryRun: "always",
  enabled: spreadIsOn,
  for: on(spreadSource),
  triggers: [
    // One that goes leaves its pods to any other that reaches them.
    on(spreadSource, ({ metadata }, view) => spreadsIn(view, metadata.namespace).flatMap(itself), {
      matters: () => false,
    }),
    on(podSource, (pod, view) => [...spreadsOver(pod, view), ...byAwaitedSpread(pod)]),
    on(nodeSource, (_, view) => view.all(spreadSource).flatMap(itself), {
      onDemand: true,
      matters: (old, next) => !jsonEqual(old.metadata.labels, next.metadata.labels),
    }),
    ...REPLICATED_SOURCES.map((source) =>
      on(source, (workload, view) => spreadsOver(workload, view, referenceTo(source.resource, workload.metadata)), {
        onDemand: true,
        matters: (old, next) => !jsonEqual(shapeOf(old), shapeOf(next)),
      }),
    ),
  ],
  plan(key, context) {
    const plan = forObject(spreadSource, planSpread)(key, context);
    return { ...plan, ...mergePlans(plan, { actions: releaseDepartedPods(key, context) }) };
  },
};

export const workloadSpread: Feature = {
  kinds: [workloadSpreadKind],
  controllers: [controller],
  webhooks: SPREAD_WEBHOOKS,
  flags: [VERSIONED_KINDS],
  permissions: [
    allow(WORKLOAD_SPREADS, READ),
    allow(WORKLOAD_SPREADS, ["patch"], "status"),
    allow(PODS, [...READ, "patch", "delete"]),
    allow(NODES, READ),
    allow(CONFIG_MAPS, ["get"]),
    ...TARGET_KINDS.map(({ resource }) => allow(resource, READ)),
    { apiGroups: ["*"], resources: ["*/scale"], verbs: ["get"] },
    TEMPLATE_CHECK_PERMISSION,
  ],
};
