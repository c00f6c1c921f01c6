/** A release whose workload is deleted, and what is reported if the workload comes back with no hold. */
import type { BatchRelease } from "../../../api/rollout/batch-release.ts";
import { type Rollout, revisionHeldAt } from "../../../api/rollout/schema.ts";
import { withCondition } from "../../../kube/conditions.ts";
import { hashOf } from "../../../workload/revisions.ts";
import { kindFor } from "../kinds/kinds.ts";
import { deleteRelease } from "./release-object.ts";
import { type Move, notice, type Scene } from "./scene.ts";
import { EXCEPTION } from "./waits.ts";

const RECREATED = "WorkloadRecreated";

export function withoutWorkload(rollout: Rollout, release: BatchRelease | undefined, wakeAt?: number): Move {
  const ref = rollout.spec?.workloadRef;
  const message = kindFor(ref) ? "Workload Not Found" : `a ${ref?.kind} of ${ref?.apiVersion} cannot be released`;
  const missing = kindFor(ref) ? `${ref.kind} ${ref.name} does not exist` : message;
  const interruptedRevision = revisionHeldAt(rollout);
  const news = `${ref?.kind} ${ref?.name} was deleted in mid-release: the release goes on only if it is created again over its orphaned pods`;
  const fresh = interruptedRevision && rollout.status?.phase === "Progressing";
  return {
    status: { phase: "Initial", message, interruptedRevision },
    effects: fresh ? notice({ rollout }, news, "Warning", "WorkloadDeleted") : [],
    actions: deleteRelease(release, "its workload is gone"),
    waits: [{ reason: "NoWorkload", message: missing, passive: true }],
    wakeAt,
  };
}

/** The workload was deleted and created again between two passes, so no pass found it missing. */
export function wasReplaced({ rollout, workload, hold }: Scene): boolean {
  const uid = rollout.status?.canaryStatus?.workloadUID;
  return !hold && revisionHeldAt(rollout) !== undefined && uid !== undefined && uid !== workload.metadata.uid;
}

/** Adds the exception to the first plan for a workload that came back unheld. It stays until the next release. */
export function reportRecreation(scene: Scene, idle: Move): Move {
  const { rollout, observed, context } = scene;
  const stable = rollout.status?.interruptedRevision;
  if (stable === undefined || hashOf(stable) === hashOf(observed.podTemplateHash)) return idle;
  const { kind, name } = rollout.spec.workloadRef;
  const message = `${kind} ${name} was deleted in mid-release and created again with no hold, so every pod gets its template with no steps: if that is not approved, apply the stable manifest`;
  const condition = { type: EXCEPTION, status: "True", reason: RECREATED, message };
  return {
    ...idle,
    status: { ...idle.status, message, conditions: withCondition(idle.status?.conditions, condition, context.now) },
    effects: notice(scene, message, "Warning", RECREATED),
  };
}
