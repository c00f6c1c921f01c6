/** Under a surge an old pod goes as surplus, so the reason for its deletion does not say what decided. */
import { CLONESETS } from "../../api/cloneset/kind.ts";
import type { CloneSet } from "../../api/cloneset/schema.ts";
import type { AdvancedDaemonSet } from "../../api/daemonset/schema.ts";
import { takeSnapshot } from "../../features/cloneset/snapshot.ts";
import { policyOf } from "../../features/daemonset/policy.ts";
import { sameResource } from "../../kube/resource.ts";
import type { Context } from "../../runtime/feature.ts";
import type { Plan } from "../../runtime/plan.ts";
import { DELETE_POD, inPlaceJudge } from "../../workload/lifecycle/pod-actions.ts";
import { podSource } from "../../workload/pod/pod.ts";
import { hashOf, revisionHashOf } from "../../workload/revisions/revisions.ts";

const SURGE = "spec.updateStrategy.rollingUpdate.maxSurge adds new pods, which take the place of old ones";

type Reasons = [uid: string, why: string][];

function inCloneSet(set: CloneSet, deleted: readonly string[], context: Context): Reasons {
  const { policy, history, members } = takeSnapshot(set, { ...context, failures: [] });
  if (policy.maxSurge === 0 || policy.method === "OnDelete") return [];
  const judge = inPlaceJudge(history, history.update, context);
  return members
    .filter(({ name, updated, specified }) => !updated && !specified && deleted.includes(name))
    .map(({ pod }) => {
      if (policy.method === "ReCreate") return [pod.metadata.uid, "the update policy is ReCreate"];
      const verdict = judge(pod);
      return [pod.metadata.uid, verdict.inPlace ? SURGE : verdict.why];
    });
}

function inDaemonSet(set: AdvancedDaemonSet, deleted: readonly string[], { view }: Context): Reasons {
  if (policyOf(set, 1).maxSurge === 0) return [];
  return deleted
    .flatMap((name) => view.get(podSource, { namespace: set.metadata.namespace, name }) ?? [])
    .filter((pod) => revisionHashOf(pod) !== hashOf(set.status?.updateRevision ?? ""))
    .map(({ metadata }) => [metadata.uid, "the rolling update type is Standard"]);
}

/** Why each old pod that the plan deletes is not updated in place. */
export function surgeReasons({ owner, actions = [] }: Plan, context: Context): Reasons {
  const deleted = actions.flatMap(({ what, subject }) => (what === DELETE_POD ? subject : []));
  if (!owner || deleted.length === 0) return [];
  const { resource, object } = owner;
  if (sameResource(resource, CLONESETS)) return inCloneSet(object as CloneSet, deleted, context);
  return resource.kind === "DaemonSet" ? inDaemonSet(object as AdvancedDaemonSet, deleted, context) : [];
}
