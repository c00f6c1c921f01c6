/** Drives the ReplicaSets of a Deployment in the paused style, whose own controller has been stopped. */
import { LABEL } from "../../../api/keys.ts";
import { MARKER } from "../../../api/rollout/keys.ts";
import { savedStrategy } from "../../../api/rollout/saved-strategy.ts";
import { compact } from "../../../kube/json.ts";
import { controllerReference, isTerminating, withEntries } from "../../../kube/meta.ts";
import { DEPLOYMENTS, REPLICA_SETS } from "../../../kube/resource.ts";
import type { Deployment, KubeObject } from "../../../kube/types.ts";
import { type Controller, forObject, on, ownerKeys, type PlanContext } from "../../../runtime/feature.ts";
import { type Action, create, earliest, type Plan, patch } from "../../../runtime/plan.ts";
import { type Index, itself } from "../../../runtime/source.ts";
import type { View } from "../../../runtime/view.ts";
import { availableAt, isAvailable, isReady } from "../../../workload/availability.ts";
import { podSource } from "../../../workload/pod.ts";
import {
  REPLICA_SET_ANNOTATION as KEY,
  type ReplicaSet,
  replicaSetSource,
  templateIdOf,
} from "../../../workload/replica-set.ts";
import { annotated, annotationOf, changeWorkload } from "../markers.ts";
import { deploymentSource } from "../targets.ts";
import { pausedTarget, releasePaused } from "./paused.ts";
import { activePodsOf, type Family, familyOf, revisionNumber } from "./replica-sets.ts";
import { type Group, type Limits, rescale, roll, type Sizes } from "./resize.ts";
import { replicasOf, resolvePace, withSpec } from "./strategy.ts";
import { guardSource, isGuarded, UNGUARDED } from "./unguarded.ts";

/** Old and new pods of a Recreate Deployment overlap as little as steps allow. */
const RECREATE_PACE = { maxSurge: 0, maxUnavailable: "25%" };

function sizeAnnotations({ replicas, surge }: Limits): Record<string, string> {
  return { [KEY.desiredReplicas]: String(replicas), [KEY.maxReplicas]: String(replicas + surge) };
}

/** As Kubernetes would make it, so that Kubernetes takes it over when the release ends. */
function createReplicaSet(deployment: Deployment, { all }: Family, size: number, limits: Limits): Action {
  const { metadata, spec } = deployment;
  const hash = templateIdOf(spec.template);
  const name = `${metadata.name.slice(0, 242)}-${hash}`;
  const labels = { ...spec.template.metadata?.labels, [LABEL.templateHash]: hash };
  const revision = String(Math.max(0, ...all.map(revisionNumber)) + 1);
  const annotations = withEntries(metadata.annotations, {
    ...sizeAnnotations(limits),
    [KEY.revision]: revision,
    "kubectl.kubernetes.io/last-applied-configuration": undefined,
  });
  const object = {
    metadata: {
      name,
      namespace: metadata.namespace,
      labels,
      annotations,
      ownerReferences: [controllerReference(DEPLOYMENTS, deployment)],
    },
    spec: {
      replicas: size,
      minReadySeconds: spec.minReadySeconds,
      selector: { ...spec.selector, matchLabels: { ...spec.selector.matchLabels, [LABEL.templateHash]: hash } },
      template: { ...spec.template, metadata: { ...spec.template.metadata, labels } },
    },
  };
  const events = { done: "ScalingReplicaSet", failed: "ReplicaSetCreateError" };
  return {
    what: "create replica set",
    subject: name,
    reason: `it starts with ${size} pods`,
    writes: [create(REPLICA_SETS, object)],
    events,
  };
}

function isSizedFor(set: ReplicaSet, { replicas }: Limits): boolean {
  return set.spec.replicas === 0 || annotationOf(set, KEY.desiredReplicas) === String(replicas);
}

function resize(set: ReplicaSet, size: number, limits: Limits): Action[] {
  if (size === set.spec.replicas && isSizedFor(set, limits)) return [];
  const writes = [
    patch(REPLICA_SETS, set, { metadata: { annotations: sizeAnnotations(limits) }, spec: { replicas: size } }),
  ];
  const events = { done: "ScalingReplicaSet", failed: "FailedScaleReplicaSet" };
  return [
    {
      what: "scale replica set",
      subject: set.metadata.name,
      reason: `from ${set.spec.replicas} to ${size}`,
      writes,
      events,
    },
  ];
}

function planDeployment(deployment: Deployment, { view, now, gates }: PlanContext): Plan {
  const saved = savedStrategy(deployment);
  const { paused, strategy, minReadySeconds = 0 } = deployment.spec;
  if (!saved || !paused || isTerminating(deployment)) return { owner: undefined };
  const guarded = isGuarded(view);
  if (!guarded || strategy?.type !== "Recreate") {
    const wanted = guarded ? withSpec(deployment, { strategy: { type: "Recreate" } }) : releasePaused(deployment);
    const reason = guarded ? "its webhook is back" : UNGUARDED;
    return { actions: changeWorkload(DEPLOYMENTS, deployment, wanted, "set the strategy of", reason) };
  }
  if (!gates.AdvancedDeployment) return { owner: undefined };
  const replicas = replicasOf(deployment);
  const limits = {
    replicas,
    target: pausedTarget(deployment, saved.partition),
    ...resolvePace(saved.rollingUpdate ?? RECREATE_PACE, replicas),
  };
  const family = familyOf(view, deployment);
  const { all, newest } = family;
  const old = family.old.toReversed();
  const groupOf = (set: ReplicaSet | undefined): Group => {
    const size = set?.spec.replicas ?? 0;
    return {
      size,
      available: Math.min(size, activePodsOf(view, set).filter((pod) => isAvailable(pod, minReadySeconds, now)).length),
    };
  };
  const populated = all.filter(({ spec }) => spec.replicas > 0);
  let sizes: Sizes | undefined;
  // Kubernetes still scales a Deployment that has at most one non-empty ReplicaSet.
  if (!all.every((set) => isSizedFor(set, limits)))
    sizes = populated.length > 1 ? rescale(groupOf(newest), old.map(groupOf), limits) : undefined;
  else if (!saved.paused && annotationOf(deployment, MARKER.controlInfo) && populated.length > 0)
    sizes = roll(groupOf(newest), old.map(groupOf), limits);
  const actions = sizes && [
    ...(newest
      ? resize(newest, sizes.fresh, limits)
      : sizes.fresh > 0
        ? [createReplicaSet(deployment, family, sizes.fresh, limits)]
        : []),
    ...old.flatMap((set, i) => resize(set, sizes.old[i] ?? set.spec.replicas, limits)),
  ];
  const counts = {
    updatedReadyReplicas: activePodsOf(view, newest).filter(isReady).length || undefined,
    expectedUpdatedReplicas: limits.target || undefined,
  };
  const reported = annotated(deployment, { [MARKER.deploymentStatus]: JSON.stringify(compact(counts) ?? {}) });
  const maturing = all.flatMap((set) => activePodsOf(view, set)).map((pod) => availableAt(pod, minReadySeconds));
  return {
    actions: [
      ...(actions ?? []),
      ...changeWorkload(DEPLOYMENTS, deployment, reported, "report the progress of", "its counts changed"),
    ],
    wakeAt: earliest(maturing.filter((time = 0) => time > now)),
  };
}

function drivenOwners(set: KubeObject | undefined, view: View): string[] {
  const namespace = set?.metadata.namespace;
  const owners =
    set?.metadata.ownerReferences?.flatMap(({ name }) => view.peek(deploymentSource, { namespace, name }) ?? []) ?? [];
  return set && owners.some(savedStrategy) ? ownerKeys(DEPLOYMENTS, set) : [];
}

const byStyle: Index<Deployment> = (deployment) => (savedStrategy(deployment) ? ["paused"] : []);

export const pausedDeploymentController: Controller = {
  name: "advanced-deployment-controller",
  triggers: [
    on(deploymentSource, (deployment) => (savedStrategy(deployment) ? itself(deployment) : []), { onDemand: true }),
    on(replicaSetSource, drivenOwners, { onDemand: true }),
    // A plan reads it only after a Deployment, so by then both are being watched.
    on(guardSource, (_, view) => view.find(deploymentSource, byStyle, "paused").flatMap(itself), {
      onDemand: true,
      matters: (old, next) => isTerminating(old) !== isTerminating(next),
    }),
    on(podSource, ({ metadata: { namespace, ownerReferences = [] } }, view) =>
      ownerReferences.flatMap(({ kind, name }) =>
        kind === REPLICA_SETS.kind ? drivenOwners(view.peek(replicaSetSource, { namespace, name }), view) : [],
      ),
    ),
  ],
  plan: forObject(deploymentSource, planDeployment),
};
