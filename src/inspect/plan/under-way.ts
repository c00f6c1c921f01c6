/** A command often comes in the middle of an update. Its forecast has to carry on what has begun. */
import { some } from "#kube/lists";
import { isTerminating, type WholePod } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { Subject } from "#runtime/telemetry/events";
import { podsControlledBy, referenceTo } from "#workload/owners/controllers";
import { isReady } from "#workload/pod/pod";
import { describePod } from "#workload/status/overview";
import { inspectorOf } from "../catalog.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";
import { lookUpSubject } from "../why/relations.ts";
import type { DryRun } from "./dry-run.ts";
import { replace } from "./writes.ts";

/**
 * Wakes the controller of the workload, or of the policy's workload, and lets its pods finish starting or ending. Pods that
 * fail stay as they are. Resolves with a warning if that is an assumption.
 */
export async function carryOn(cluster: ClusterCopy, dryRun: DryRun, subject: Subject): Promise<string[]> {
  const { namespace } = subject.object.metadata;
  const target = inspectorOf(subject.resource).release?.targetOf(subject.object);
  const [workload] = target ? await cluster.decide(({ view }) => lookUpSubject(view, namespace, target)) : [subject];
  if (!workload) return [];
  const { resource, object } = workload;
  cluster.isAbout(resource);
  const reference = referenceTo(resource, object.metadata);
  const pods = await cluster.decide(({ view }) => podsControlledBy(view, namespace, reference));
  if (target) cluster.put(resource, object.metadata, cluster.whole(resource, object.metadata) ?? object);
  const starting: string[] = [];
  for (const pod of pods) {
    const whole = cluster.whole<WholePod>(PODS, pod.metadata);
    if (!whole || isReady(pod) || describePod(pod, 0, cluster.now).health !== "busy") continue;
    if (isTerminating(pod)) await replace(cluster, PODS, whole, whole);
    else {
      dryRun.start(whole);
      starting.push(pod.metadata.name);
    }
  }
  return starting.length > 0 ? [`not ready at present, and taken to become ready: ${some(starting)}`] : [];
}
