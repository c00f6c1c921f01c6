/** What both styles of Deployment do to its ReplicaSets. */
import { LABEL } from "#api/keys";
import { CANARY_STAMP, RELEASE_ANNOTATIONS } from "#api/rollout/keys";
import { type Deployment, LAST_APPLIED, type MetadataChanges, namePrefix, withEntries } from "#kube/objects";
import { controllerReference, DEPLOYMENTS, REPLICA_SETS } from "#kube/resource";
import { type Action, type ActionType, act, create, removeUnchanged } from "#runtime/actions";
import {
  type Family,
  familyOf,
  hashLabel,
  REPLICA_SET_ANNOTATION as KEY,
  type ReplicaSet,
  revisionNumber,
  templateIdOf,
} from "#workload/native/deployment";
import { activePodsOf } from "../kinds/kind.ts";
import { annotationOf, releasePatch } from "../markers.ts";
import { isInflated } from "./inflation.ts";
import type { Group, ResizeLimits } from "./resize.ts";
import type { HoldSnapshot } from "./style.ts";

const CREATE_REPLICA_SET: ActionType = {
  what: "create ReplicaSet",
  done: "ScalingReplicaSet",
  failed: "ReplicaSetCreateError",
};
const SCALE_REPLICA_SET: ActionType = {
  what: "scale ReplicaSet",
  done: "ScalingReplicaSet",
  failed: "FailedScaleReplicaSet",
};
const TIDY_REPLICA_SET: ActionType = { what: "tidy ReplicaSet" };

export interface Sets extends Family {
  /** It is the last of `old`, unless the Deployment is back on its template. */
  readonly stable?: ReplicaSet;
  groupOf(this: void, set: ReplicaSet | undefined): Group;
}

/** `old` is in the order in which pods go: the highest revision first. */
export function setsOf({ workload, hold, observed, context: { view } }: HoldSnapshot<Deployment>): Sets {
  const family = familyOf(view, workload);
  const stable = family.all.find((set) => hashLabel(set) === hold.stable);
  const old = family.old.toReversed().sort((a, b) => Number(a === stable) - Number(b === stable));
  const groupOf = (set: ReplicaSet | undefined): Group => {
    const size = set?.spec.replicas ?? 0;
    const seen = activePodsOf(view, set).filter((pod) => observed.available.has(pod)).length;
    // Our watch may still show a pod that the ReplicaSet has dropped.
    return { size, available: Math.min(size, seen, set?.status.readyReplicas ?? 0) };
  };
  return { ...family, old, stable, groupOf };
}

/** The Deployment's size, as its ReplicaSets' annotations state it. With none, they have no such annotations. */
type Size = Pick<ResizeLimits, "replicas" | "surge"> | undefined;

/**
 * Kubernetes empties the other ReplicaSets of a paused Deployment once the newest is available at the size that its
 * annotation states. With no such annotation it never does, even while our webhook is down.
 */
export const UNSTATED = undefined;

function sizeAnnotations(size: Size): MetadataChanges {
  return {
    [KEY.desiredReplicas]: size && String(size.replicas),
    [KEY.maxReplicas]: size && String(size.replicas + size.surge),
  };
}

/** As Kubernetes would make it, so that Kubernetes takes it over when the release ends. */
export function createReplicaSet(deployment: Deployment, { all }: Family, size: number, limits: Size): Action {
  const { metadata, spec } = deployment;
  const hash = templateIdOf(spec.template);
  const name = `${namePrefix(metadata.name, 242)}-${hash}`;
  const labels = { ...spec.template.metadata?.labels, [LABEL.templateHash]: hash };
  const revision = String(Math.max(0, ...all.map(revisionNumber)) + 1);
  const annotations = withEntries(metadata.annotations, {
    ...sizeAnnotations(limits),
    [KEY.revision]: revision,
    [LAST_APPLIED]: undefined,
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
  return act(
    CREATE_REPLICA_SET,
    name,
    `it starts with ${size} pods`,
    releasePatch(DEPLOYMENTS, deployment),
    create(REPLICA_SETS, object),
  );
}

export function scaleReplicaSet(
  { workload, observed }: HoldSnapshot<Deployment>,
  set: ReplicaSet,
  size: number,
  limits: Size,
): Action[] {
  const { replicas } = set.spec;
  const stated = sizeAnnotations(limits);
  if (size === replicas && (size === 0 || annotationOf(set, KEY.desiredReplicas) === stated[KEY.desiredReplicas]))
    return [];
  const annotations = Object.fromEntries(Object.entries(stated).map(([key, value]) => [key, value ?? null]));
  // Take new pods back only if the Deployment is still as it was seen, so that the step is up to date.
  const takesBack = size < replicas && set.templateId === observed.revision;
  const change = { metadata: { annotations }, spec: { replicas: size } };
  return [
    act(
      SCALE_REPLICA_SET,
      set.metadata.name,
      `from ${replicas} to ${size}`,
      ...(takesBack ? [releasePatch(DEPLOYMENTS, workload)] : []),
      releasePatch(REPLICA_SETS, set, change),
    ),
  ];
}

export function unstate(subject: HoldSnapshot<Deployment>, set: ReplicaSet | undefined): Action[] {
  return set ? scaleReplicaSet(subject, set, set.spec.replicas, UNSTATED) : [];
}

function tidy(set: ReplicaSet, reason: string, body: object): Action {
  return act(TIDY_REPLICA_SET, set.metadata.name, reason, releasePatch(REPLICA_SETS, set, body));
}

/** Restores `minReadySeconds` on old ReplicaSets. Kubernetes resets only the newest, and takes the rest for down. */
export function deflate(sets: readonly ReplicaSet[], minReadySeconds: number | undefined): Action[] {
  const body = { spec: { minReadySeconds: minReadySeconds ?? null } };
  return sets.filter(isInflated).map((set) => tidy(set, "its pods should count as available again", body));
}

/** Kubernetes copies a Deployment's annotations to its ReplicaSets, and `kubectl rollout undo` copies them back. */
export function unmarkReplicaSets(deployment: Deployment, { all, old }: Family): Action[] {
  const annotations = Object.fromEntries(RELEASE_ANNOTATIONS.map((key) => [key, null]));
  // In a restore, the Deployment may adopt its canary copy's ReplicaSet, which is no revision to go back to.
  const adopted = old.filter(({ metadata, spec }) => metadata.labels?.[CANARY_STAMP] && spec.replicas === 0);
  if (adopted.length > 0)
    return adopted.map((set) =>
      act(TIDY_REPLICA_SET, set.metadata.name, "it was a canary's", removeUnchanged(REPLICA_SETS, set)),
    );
  const marked = all.filter((set) => set.marked);
  return marked.length > 0
    ? marked.map((set) => tidy(set, "it has a copy of the release's markers", { metadata: { annotations } }))
    : deflate(old, deployment.spec.minReadySeconds);
}
