/** The three kinds that a cron job can create, and all in which they differ. */

import { ADVANCED_CRON_JOBS, type AdvancedCronJob, type CronTemplate } from "#api/cron-job/schema";
import { ANNOTATION, FINALIZER } from "#api/keys";
import { read } from "#api/metadata/reader";
import { SCHEDULED_AT } from "#api/metadata/workload";
import { type Condition, isTrue } from "#kube/conditions";
import { type KubeObject, timestamp } from "#kube/objects";
import { controllerReference, JOBS } from "#kube/resource";
import { type Create, create } from "#runtime/actions";
import type { Source } from "#runtime/view";
import { annotationsWhere, broadcastJobSource, imageListPullJobSource, slimMetadata } from "#workload/sources";

export interface Child extends KubeObject {
  readonly status?: {
    readonly conditions?: readonly Condition[];
    readonly startTime?: string;
    readonly completionTime?: string;
    readonly desired?: number;
    readonly succeeded?: number;
  };
}

type RunOutcome = "active" | "successful" | "failed";

export interface ChildKind {
  readonly field: keyof CronTemplate;
  readonly source: Source<Child>;
  outcome(child: Child): RunOutcome;
}

/** Every Job in the cluster is cached, so only what is read here is kept. */
function slimJob({ metadata, status }: Child): Child {
  const annotations = annotationsWhere(metadata, (key) => key === ANNOTATION.scheduledAt);
  return {
    metadata: slimMetadata(metadata, { finalizers: metadata.finalizers, annotations }),
    status: {
      startTime: status?.startTime,
      conditions: status?.conditions?.map((each) => ({ type: each.type, status: each.status })),
    },
  };
}

function byCondition({ status }: Child): RunOutcome {
  return isTrue(status?.conditions, "Complete")
    ? "successful"
    : isTrue(status?.conditions, "Failed")
      ? "failed"
      : "active";
}

function byCount({ status: { completionTime, succeeded = 0, desired = 0 } = {} }: Child): RunOutcome {
  return completionTime ? (succeeded === desired ? "successful" : "failed") : "active";
}

export const CHILD_KINDS: readonly ChildKind[] = [
  { field: "jobTemplate", source: { resource: JOBS, slimmer: () => slimJob }, outcome: byCondition },
  { field: "broadcastJobTemplate", source: broadcastJobSource, outcome: byCondition },
  { field: "imageListPullJobTemplate", source: imageListPullJobSource, outcome: byCount },
];

export function kindsIn(template: CronTemplate | undefined): ChildKind[] {
  return CHILD_KINDS.filter(({ field }) => template?.[field]);
}

export function childName({ metadata }: AdvancedCronJob, time: number): string {
  return `${metadata.name}-${time / 1000}`;
}

/** 0 for a child that does not say. */
export function scheduledAt({ metadata }: Child): number {
  return read(SCHEDULED_AT, metadata) ?? 0;
}

/** Until the run is in the cron job's status, the child is the only record of it. The finalizer keeps it that long. */
export function newChild(cron: AdvancedCronJob, { field, source }: ChildKind, time: number): Create {
  const { metadata, spec } = cron.spec.template[field] ?? {};
  return create(source.resource, {
    metadata: {
      namespace: cron.metadata.namespace,
      name: childName(cron, time),
      labels: metadata?.labels,
      annotations: { ...metadata?.annotations, [ANNOTATION.scheduledAt]: timestamp(time) },
      finalizers: [FINALIZER.unrecordedRun],
      ownerReferences: [controllerReference(ADVANCED_CRON_JOBS, cron)],
    },
    spec,
  });
}
