/** Counting the pods that have the new version already when its release begins. Those that are missed go back. */
import { ADOPTED, type Kept } from "#api/rollout/hold";
import { replicaSetSource } from "#workload/native/deployment";
import { podSource } from "#workload/pod/pod";
import { awaitRestore, isRestored } from "#workload/revisions/allowance";
import type { HoldSnapshot } from "../styles/style.ts";
import { addsPods } from "../styles/styles.ts";
import { countKept } from "./record.ts";

/** A workload that was created again adopts its orphans, and a late watch would show only some of them as its own. */
export function relistBeforeCounting({ kind, workload, hold, context: { view } }: HoldSnapshot): void {
  if (hold.revision !== undefined || !isRestored(workload)) return;
  view.relist(podSource, workload.metadata.namespace);
  if (kind.type === "deployment") view.relist(replicaSetSource, workload.metadata.namespace);
}

/** The first step may be far off, and a scale-in may come before it. Until that step, the count may rise. */
export function earlyCount(subject: HoldSnapshot): Kept | undefined {
  const { kind, workload, hold, observed, context } = subject;
  const early = hold.rollout !== undefined && hold.revision === undefined && !awaitRestore(workload, context);
  if (!early || hold.ending || hold.rejected || hold.id === ADOPTED || addsPods(hold)) return undefined;
  // Only a Deployment's pods can be told apart before its status has caught up.
  if ((!observed.settled && kind.type !== "deployment") || observed.podTemplateHash === hold.stable) return undefined;
  const count = countKept(hold, observed);
  if (count.kept <= (hold.keptAmong === undefined ? 0 : Number(hold.kept))) return undefined;
  relistBeforeCounting(subject);
  return count;
}
