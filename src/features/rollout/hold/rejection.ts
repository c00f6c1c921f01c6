/** The part of a hold that refuses the template: putting it on, setting the pods going, and taking it off again. */
import { type Hold, holdOf, type Rejection } from "#api/rollout/hold";
import { ROLLED_BACK } from "#api/rollout/keys";
import { progressOf, type Rollout, restsRolledBack } from "#api/rollout/schema";
import { digest } from "#kube/hash";
import { type KubeObject, timestamp } from "#kube/objects";
import type { Action } from "#runtime/actions";
import { type Wait, waitReason } from "#runtime/plan";
import { rolloutHint } from "../hints.ts";
import type { ReleaseTarget, StyleName } from "../kinds/kind.ts";
import { annotationOf, changeWorkload, workloadAction } from "../markers.ts";
import { valuesOf } from "../styles/fields.ts";
import type { HoldSnapshot } from "../styles/style.ts";
import { askedBy, styleOf, styleUnder } from "../styles/styles.ts";
import { handedBack, restyled, withHold } from "./record.ts";

const MOST_LEFTOVERS = 10;
const REJECT = workloadAction("roll back");
const RESTART = workloadAction("start the release again in");
const STAYS_HELD = waitReason("StaysHeld", "change the template");

/** Stops the release where it is. Unless routes have to go first, the same patch sets the pods going. */
export function reject(subject: HoldSnapshot, rejection: Rejection, known: Pick<Hold, "revision" | "spent">): Action[] {
  const { kind, workload, hold } = subject;
  const rejected = { ...rejection, draining: true };
  const still = { size: 0, kept: "100%", keptAmong: undefined, ending: undefined, moving: undefined };
  const frozen = { ...hold, ...known, rejected, ...still };
  return hold.routed
    ? changeWorkload(kind.resource, workload, withHold(kind, workload, frozen), REJECT, rejection.message)
    : startReverting({ ...subject, hold: frozen });
}

/** Kubernetes never grows an old ReplicaSet, so every Deployment goes back in the paused style. */
export function startReverting(subject: HoldSnapshot): Action[] {
  const { kind, workload, hold, context } = subject;
  const style = kind.type === "deployment" ? "paused" : kind.styleFor(workload, context.gates);
  const rejected = hold.rejected && { ...hold.rejected, draining: undefined };
  const next = restyled(kind, workload, { ...hold, rejected, kept: undefined, podMetadata: undefined }, style);
  const first = (styleOf(kind, hold).beforeReverting?.(subject) ?? []).flatMap(({ writes }) => writes);
  return changeWorkload(kind.resource, workload, next, REJECT, rejected?.message ?? "").map((action) => ({
    ...action,
    writes: [...first, ...action.writes],
  }));
}

/** For the hold that follows this one: the rejected revisions of which pods may be left. */
export function leftoversAfter({ id, rejected, revision, leftovers = [] }: Hold, rollout: Rollout): Hold["leftovers"] {
  if (rejected && restsRolledBack(rollout) && progressOf(rollout.status)?.holdID === id) return undefined;
  // One that has been released again since is no longer rejected.
  const all = [...leftovers.filter((each) => each !== revision), ...(rejected && revision ? [revision] : [])];
  return all.length > 0 ? all.slice(-MOST_LEFTOVERS) : undefined;
}

/** Under MinReadySeconds, Kubernetes would not grow the stable ReplicaSet for the pods that are left. */
export function styleAfter(leftovers: Hold["leftovers"], style: StyleName): StyleName {
  return leftovers && style === "min-ready" ? "paused" : style;
}

/** Holds the same template as if it had just arrived. */
export function restart(subject: HoldSnapshot, rollout: Rollout, spent: Hold["spent"], why: string): Action[] {
  const { kind, workload, hold, context } = subject;
  const plain = handedBack(kind, workload, hold);
  const asked = askedBy(rollout);
  const leftovers = leftoversAfter(hold, rollout);
  const style = styleAfter(leftovers, styleUnder(asked, kind, plain, context.gates));
  const own = valuesOf(plain, styleOf(kind, { style }).fields);
  const { stable, unpaused, owners } = hold;
  const identity = { id: digest([hold.id, workload.metadata.resourceVersion]), since: timestamp(context.now) };
  const kept = { stable, unpaused, owners, spent, leftovers, own, held: own };
  const fresh: Hold = {
    ...identity,
    ...kept,
    style,
    rollout: rollout.metadata.name,
    routed: asked.routed || undefined,
  };
  const next = withHold(kind, plain, styleOf(kind, fresh).arrive?.(fresh, plain, context) ?? fresh);
  return changeWorkload(kind.resource, workload, next, RESTART, why);
}

/** The write takes out the annotation and leaves the record, so it is no manifest that simply has neither. */
export function dropsMarker(asked: ReleaseTarget): boolean {
  const { rejected } = holdOf(asked) ?? {};
  // When we are called again for the same write, our own result for a new template has no annotation either.
  return rejected !== undefined && rejected.lifted !== "template" && annotationOf(asked, ROLLED_BACK) === undefined;
}

export function markerStays(rollout: Rollout): string {
  return `the annotation ${ROLLED_BACK} stays; to release this template again, run ${rolloutHint("retry", rollout)}`;
}

function undoHint({ metadata }: KubeObject, { rollout = "" }: Hold): string {
  return rolloutHint("undo", { metadata: { ...metadata, name: rollout } });
}

/** Why the hold must not be taken off by anything but the manager, as the end of a sentence about the workload. */
export function looseTemplate(workload: KubeObject): string | undefined {
  const hold = holdOf(workload);
  const fact = "was rolled back and still has the rejected template, which this would set loose";
  return hold?.rejected && `${fact}: put the stable one back with ${undoHint(workload, hold)}`;
}

/** For a rolled-back workload whose Rollout is gone or disabled. */
export function staysHeld({ kind, workload, hold }: HoldSnapshot): Wait {
  return {
    reason: STAYS_HELD,
    message: `${kind.resource.kind} ${workload.metadata.name} still has the template that was rolled back, so it stays held`,
    remedy: `change the template, run ${undoHint(workload, hold)}, or let it loose by removing the annotation ${ROLLED_BACK}`,
    event: "Warning",
    passive: true,
  };
}
