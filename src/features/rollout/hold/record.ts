/** Putting a hold on a workload, changing it, and taking it off. Each is a function from workload to workload. */
import type { Gates } from "#api/gates";
import { ADOPTED, allowanceOf, type Hold, holdOf, type Kept, keptOf, predating, shareOf } from "#api/rollout/hold";
import { HOLD, MARKER, ROLLED_BACK } from "#api/rollout/keys";
import type { IntOrPercent } from "#kube/int-or-percent";
import { sortedJson } from "#kube/json";
import { annotated, labelled, timestamp } from "#kube/objects";
import type { Observed, ReleaseTarget, StyleName, WorkloadKind } from "../kinds/kind.ts";
import { annotationOf, withMarkersOf, workloadAction } from "../markers.ts";
import { valuesOf, withValues } from "../styles/fields.ts";
import { uninflated } from "../styles/inflation.ts";
import { addsPods, styleNameOf, styleOf } from "../styles/styles.ts";

export const HAND_BACK = workloadAction("hand back");

/** The workload with this record, and with every field and marker that follows from it. */
export function withHold(kind: WorkloadKind, workload: ReleaseTarget, hold: Hold): ReleaseTarget {
  const style = styleOf(kind, hold);
  const held = withValues(uninflated(kind, workload), style.fields, style.values(hold, workload));
  const { annotations, labels } = style.markers?.(hold, held) ?? {};
  const { rejected, stable: to } = hold;
  const marked = annotated(held, {
    ...annotations,
    [ROLLED_BACK]: rejected && !rejected.lifted ? JSON.stringify({ from: rejected.from, to }) : undefined,
    [HOLD]: sortedJson({ ...hold, held: valuesOf(held, style.fields) }),
    [MARKER.inProgressing]: hold.rollout && JSON.stringify({ rolloutName: hold.rollout }),
  });
  return labelled(marked, { ...labels, [HOLD]: hold.id, [ROLLED_BACK]: rejected && "true" });
}

/** The workload as its owner wrote it or, with `keepHeld`, with its update left where it is. Either way it has no marker. */
export function handedBack(kind: WorkloadKind, workload: ReleaseTarget, hold: Hold, keepHeld = false): ReleaseTarget {
  const style = styleOf(kind, hold);
  return withMarkersOf(
    withValues(uninflated(kind, workload), style.fields, keepHeld ? style.frozen(hold, workload) : hold.own),
  );
}

/** The workload's hold or, if it was held by hand or by a version that kept no record, the hold that matches it. */
export function adoptedHold(
  kind: WorkloadKind,
  workload: ReleaseTarget,
  known: Pick<Hold, "rollout" | "stable">,
  { gates, now }: { readonly gates: Gates; readonly now: number },
): Hold {
  const recorded = holdOf(workload);
  if (recorded) return { ...recorded, rollout: known.rollout };
  const name = styleNameOf(kind, workload, gates);
  const style = styleOf(kind, { style: name });
  const held = valuesOf(workload, style.fields);
  const own = style.recall(workload, valuesOf(uninflated(kind, workload), style.fields));
  return { id: ADOPTED, style: name, ...known, since: timestamp(now), own, held };
}

/** The same hold in another style, as when the Rollout is edited along with its workload. */
export function restyled(kind: WorkloadKind, workload: ReleaseTarget, hold: Hold, style: StyleName): ReleaseTarget {
  const plain = style === hold.style ? workload : handedBack(kind, workload, hold);
  const own = style === hold.style ? hold.own : valuesOf(plain, styleOf(kind, { style }).fields);
  const control = { [MARKER.controlInfo]: annotationOf(workload, MARKER.controlInfo) };
  return withHold(kind, annotated(plain, control), { ...hold, style, own, window: undefined, settling: undefined });
}

/** The pods that had the version before its release. A scale-in that is under way must not make their share larger. */
export function countKept(hold: Hold, { replicas, pods, updated }: Observed): Record<keyof Kept, number> {
  // Here pods beyond the size are meant to be there.
  const extra = addsPods(hold) || hold.id === ADOPTED;
  return { kept: predating(hold, updated), keptAmong: extra ? replicas : Math.max(replicas, pods.length) };
}

/** Lets `size` pods of the present template through. Pods that were let through before may stay. */
export function granted(hold: Hold, size: IntOrPercent, observed: Observed): Hold {
  const { revision, replicas } = observed;
  const first = hold.revision !== revision;
  if (!first && hold.size === size) return hold;
  const larger = allowanceOf(hold, revision, replicas) > keptOf(hold, replicas) ? { kept: hold.size } : hold;
  const counted = hold.revision === undefined && hold.keptAmong !== undefined;
  const before: Kept = first && !counted ? countKept(hold, observed) : larger;
  const { kept, keptAmong }: Kept = keptOf(before, replicas) > shareOf(size, replicas) ? before : {};
  return { ...hold, revision, size, kept, keptAmong };
}
