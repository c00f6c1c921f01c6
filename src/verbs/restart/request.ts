/** The ContainerRecreateRequest that restarts one pod. */
import type { Restart, RestartSpec } from "#api/restart/schema";
import type { DraftMeta, WholePod } from "#kube/objects";

const KEPT_FOR_SECONDS = 1800;
/** For one pod, unless another is given. */
export const DEADLINE_SECONDS = 300;
/** How long past a request's deadline the manager gets to say that it has ended. */
export const MANAGER_GRACE = 30_000;

export interface RequestOptions {
  /** By default all of the pod's. */
  readonly containers?: readonly string[];
  readonly ordered?: boolean;
  readonly unreadySeconds?: number;
  readonly graceSeconds?: number;
  readonly deadlineSeconds: number;
}

export interface DraftRequest {
  readonly metadata: DraftMeta;
  readonly spec: RestartSpec;
}

export function requestFor(pod: WholePod, metadata: DraftMeta, options: RequestOptions): DraftRequest {
  const { name: podName, namespace } = pod.metadata;
  if (pod.spec.restartPolicy === "Never")
    throw new Error(
      `pod ${podName} has restartPolicy Never, which allows no restart: a stopped container would stay stopped`,
    );
  const names = options.containers ?? pod.spec.containers.map(({ name }) => name);
  const strategy = {
    orderedRecreate: options.ordered,
    unreadyGracePeriodSeconds: options.unreadySeconds,
    terminationGracePeriodSeconds: options.graceSeconds,
  };
  const limits = { activeDeadlineSeconds: options.deadlineSeconds, ttlSecondsAfterFinished: KEPT_FOR_SECONDS };
  return {
    metadata: { namespace, ...metadata },
    spec: { podName, containers: [...new Set(names)].map((name) => ({ name })), strategy, ...limits },
  };
}

/** Of a completed request: what did not restart and why, if anything. */
export function failureOf({ spec, status }: Restart): string | undefined {
  const { containerRecreateStates: states = [], message } = status ?? {};
  const left = spec.containers.filter(
    ({ name }) => !states.some((each) => each.name === name && each.phase === "Succeeded"),
  );
  if (left.length === 0) return undefined;
  return `${left.map(({ name }) => name).join(", ")} did not restart${message ? `: ${message}` : ""}`;
}
