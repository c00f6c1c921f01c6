/** The metrics that every kind of workload, and a Rollout, has under the same names. */

import type { Deployment, KubeObject } from "#kube/objects";
import { apiVersionOf, type Resource } from "#kube/resource";
import { type Controller, forObject } from "#runtime/feature";
import type { Plan, PlanContext } from "#runtime/plan";
import { type MetricSpec, metricSpec } from "#runtime/telemetry/metrics";
import type { Source } from "#runtime/view";

export type Gauges = NonNullable<Plan["gauges"]>;

const labelNames = ["api_version", "kind", "namespace", "name"];
const METRICS = {
  desired: metricSpec("trimtab_replicas_desired", "Pods that there should be.", labelNames),
  updated: metricSpec("trimtab_replicas_updated", "Pods that have the present template.", labelNames),
  available: metricSpec("trimtab_replicas_available", "Available pods, of any template.", labelNames),
} satisfies Record<string, MetricSpec>;

type Counts = { readonly [count in keyof typeof METRICS]: number | undefined };

export function replicaGauges(resource: Resource, { metadata }: KubeObject, counts: Counts): Gauges {
  const { namespace = "", name } = metadata;
  const labels = { api_version: apiVersionOf(resource), kind: resource.kind, namespace, name };
  return (["desired", "updated", "available"] as const).map((count) => ({
    metric: METRICS[count],
    labels,
    value: counts[count] ?? 0,
  }));
}

function replicaCounts(object: KubeObject): Counts {
  const { spec, status } = object as Deployment;
  return { desired: spec?.replicas ?? 1, updated: status?.updatedReplicas, available: status?.availableReplicas };
}

/** Like `forObject`, and adds the object's gauges, taken from the status that it is about to have. */
export function forWorkload<T extends KubeObject & { readonly spec?: object; readonly status?: object }>(
  source: Source<T>,
  plan: (object: T, context: PlanContext) => Plan,
  countsOf: (object: T) => Counts = replicaCounts,
): Controller["plan"] {
  return forObject(source, (object, context) => {
    const planned = plan(object, context);
    const counts = countsOf({ ...object, status: planned.status ?? object.status });
    return { ...planned, gauges: replicaGauges(source.resource, object, counts) };
  });
}
