/** Obstacles that are no controller's wait: they stand in a status, or were asked for. */
import type { Budget } from "../../api/budget/schema.ts";
import type { NodeImage } from "../../api/images/node-image.ts";
import { fileImage, imageName } from "../../api/images/reference.ts";
import type { ImagePullJob } from "../../api/images/schema.ts";
import type { Condition } from "../../kube/conditions.ts";
import { type IntOrPercent, partitionOf } from "../../kube/int-or-percent.ts";
import type { Fact, Subject } from "./cause.ts";

/** Conditions that mean trouble when they are True. */
const ALARMS = ["Tripped", "ReplicaFailure", "Failed", "MinReadyDegraded"];

interface Common {
  readonly spec?: {
    readonly updateStrategy?: {
      readonly type?: string;
      readonly paused?: boolean;
      readonly partition?: IntOrPercent;
      readonly rollingUpdate?: { readonly partition?: IntOrPercent };
    };
  };
  readonly status?: Readonly<
    Partial<
      Record<
        | "replicas"
        | "updatedReplicas"
        | "matchedPods"
        | "updatedPods"
        | "currentNumberScheduled"
        | "updatedNumberScheduled",
        number
      >
    >
  > & {
    readonly conditions?: readonly Condition[];
    readonly containerRecreateStates?: readonly {
      readonly name: string;
      readonly phase: string;
      readonly message?: string;
    }[];
  };
}

/** The tags on a node that have not arrived, or of those only this image. */
export function pullFacts({ metadata, spec, status }: NodeImage, job?: ImagePullJob): Fact[] {
  const only = job && fileImage(job.spec.image);
  return Object.entries(spec?.images ?? {}).flatMap(([key, { tags }]) =>
    tags.flatMap(({ tag, createdAt }): Fact[] => {
      const {
        phase = "",
        message,
        startTime = createdAt,
      } = status?.imageStatuses?.[key]?.tags.find((each) => each.tag === tag) ?? {};
      if (phase === "Succeeded" || (only && (only.key !== key || only.tag !== tag))) return [];
      const [node, image] = [`node ${metadata.name}`, imageName({ key, tag })];
      if (phase === "Failed")
        return [{ reason: "PullFailed", message: `${node} cannot pull ${image}: ${message}`, since: startTime }];
      return phase
        ? [
            {
              reason: "Pulling",
              message: `${node} is at work on ${image}${message ? `: ${message}` : ""}`,
              since: startTime,
            },
          ]
        : [
            {
              reason: "AwaitingNodeAgent",
              message: `the agent on ${node} has not taken up ${image}`,
              since: startTime,
            },
          ];
    }),
  );
}

export function podCounts({ status = {} }: Common): { total: number; old: number } {
  const total = status.replicas ?? status.matchedPods ?? status.currentNumberScheduled ?? 0;
  return { total, old: total - (status.updatedReplicas ?? status.updatedPods ?? status.updatedNumberScheduled ?? 0) };
}

/** A workload at rest with old pods. */
export function heldBack(workload: Common): Fact[] {
  const { type, paused, partition, rollingUpdate } = workload.spec?.updateStrategy ?? {};
  const { total, old } = podCounts(workload);
  const kept = partition ?? rollingUpdate?.partition;
  if (old <= 0) return [];
  if (paused) return [{ reason: "Paused", message: `its update is paused, with ${old} old pods` }];
  if (type === "OnDelete" || type === "NotUpdate")
    return [{ reason: "OnDelete", message: `under ${type}, its ${old} old pods stay until they are deleted` }];
  return old <= partitionOf(kept, total)
    ? [{ reason: "Partition", message: `its partition of ${kept} keeps ${old} pods on an old revision` }]
    : [];
}

function budgetFacts({ status }: Budget): Fact[] {
  const full = status && status.totalReplicas > 0 && status.currentAvailable >= status.totalReplicas;
  return full && status.desiredAvailable >= status.totalReplicas
    ? [
        {
          reason: "NoRoom",
          message: `it needs all ${status.totalReplicas} pods available, so it never allows a disruption`,
        },
      ]
    : [];
}

export function statusFacts({ resource, object }: Subject): Fact[] {
  if (resource.kind === "NodeImage") return pullFacts(object);
  if (resource.kind === "PodUnavailableBudget") return budgetFacts(object as Budget);
  const { conditions = [], containerRecreateStates = [] } = (object as Common).status ?? {};
  return [
    ...conditions
      .filter(({ type, status }) => ALARMS.includes(type) && status === "True")
      .map(({ type, reason = type, message = type, lastTransitionTime }) => ({
        reason,
        message,
        since: lastTransitionTime,
      })),
    ...containerRecreateStates
      .filter(({ phase }) => phase === "Failed")
      .map(({ name, message }) => ({
        reason: "RestartFailed",
        message: `container ${name} was not restarted: ${message}`,
      })),
  ];
}
