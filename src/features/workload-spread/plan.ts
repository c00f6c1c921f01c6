import { type SubsetStatus, WORKLOAD_SPREADS, type WorkloadSpread } from "#api/workload-spread/schema";
import { compact } from "#kube/json";
import { isTerminating } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import { type Action, type ActionType, act } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { earliest, mergeAll, type Plan, waitReason } from "#runtime/plan";
import { podsControlledBy, sourceOf } from "#workload/owners/controllers";
import { configurationOf } from "#workload/owners/custom-kinds";
import { hasPercentages } from "#workload/placement/spread";
import { isActive, patchPod } from "#workload/pod/pod";
import { outlookOf } from "./adaptive.ts";
import { adoptionPatches, chooseAdoptions } from "./adoption.ts";
import { type Cost, costPatch, costsOf, isCosted } from "./costs.ts";
import { catchUpWithDeletions, heldUntil, settleLedger } from "./ledger.ts";
import { membersOf, type SpreadPod } from "./membership.ts";
import { type Tally, taken, withMissing } from "./places.ts";
import { type Limits, limitsOf, targetKindOf, Unsized } from "./target.ts";
import { whitelisted } from "./whitelist.ts";

const SET_COST: ActionType = { what: "set the deletion cost of pod", failed: "PatchPodDeletionCostFailed" };
const ADOPT_POD: ActionType = { what: "adopt pod", failed: "AdoptPodFailed" };
const TARGET_SIZE_UNKNOWN = waitReason(
  "TargetSizeUnknown",
  "use absolute limits, or tell it where the size is with replicasPathList",
);

/** How often a target that is not watched is read for its size. */
const POLL = 15_000;

/** One write does for adoption and cost. */
function podAction(spread: WorkloadSpread, { pod, at, matched }: SpreadPod, cost: Cost | undefined): Action[] {
  const subject = pod.metadata.name;
  const repriced = cost && costPatch(spread, pod, cost);
  const subset = matched ? undefined : spread.spec.subsets[at];
  if (subset) {
    const writes = [patchPod(pod, combinePatches(...adoptionPatches(spread, subset), repriced), "uid")];
    const reason = `its node ${pod.spec.nodeName} is in subset ${subset.name}`;
    return [act(ADOPT_POD, subject, reason, ...writes)];
  }
  if (!repriced) return [];
  const what = cost.value === undefined ? "remove the deletion cost of pod" : `set deletion cost ${cost.value} on pod`;
  return [{ ...act(SET_COST, subject, cost.reason, patchPod(pod, repriced, "uid")), what }];
}

function planWithin(spread: WorkloadSpread, limits: Limits, context: Context): Plan {
  const { subsets } = spread.spec;
  catchUpWithDeletions(spread, context);
  const members = membersOf(spread, context);
  const ledger = settleLedger(spread, members, context);
  const room = (version: string, at: number): number => {
    const tally = ledger.versions.get(version)?.[at];
    return (limits[at] ?? Infinity) - (tally ? taken(tally) : 0);
  };
  const living = members.filter(({ pod }) => isActive(pod));
  const { adopted, wakeAt } = chooseAdoptions(spread, living, room, context);
  // Status is stored before the pods are patched, so an adopted pod's place cannot also be given to a new one.
  const active = living.map((member) => ({ ...member, at: adopted.get(member) ?? member.at }));
  const inSubset = subsets.map((_, i) => active.filter(({ at }) => at === i));
  const outlooks = subsets.map((subset, i) =>
    outlookOf(spread, subset, inSubset[i]?.map(({ pod }) => pod) ?? [], context.now),
  );
  const listOf = (tallies: readonly Pick<Tally, "name">[], version?: string): SubsetStatus[] =>
    tallies.map((tally, i) => {
      const replicas = inSubset[i]?.filter((member) => member.version === (version ?? member.version)).length ?? 0;
      return withMissing({ ...tally, replicas, conditions: outlooks[i]?.conditions }, limits[i]);
    });
  const versions = [...ledger.versions].map(([version, tallies]) => [version, listOf(tallies, version)] as const);
  const costs = costsOf(
    spread,
    active.filter(({ pod }) => isCosted(spread, pod)),
    limits,
    context,
  );
  const notices = [...ledger.notices, ...outlooks.flatMap(({ notice }) => notice ?? [])];
  const status = {
    observedGeneration: spread.metadata.generation,
    subsetStatuses: listOf(subsets.map(({ name }) => ({ name }))),
    versionedSubsetStatuses: compact(Object.fromEntries(versions)),
  };
  const held = adopted.size === 0 && notices.length === 0 ? heldUntil(spread, status, context.now) : undefined;
  const own = {
    effects: notices.map((event) => ({ event, on: { resource: WORKLOAD_SPREADS, object: spread } })),
    actions: active.flatMap((member) => podAction(spread, member, costs.get(member.pod))),
    wakeAt: earliest([wakeAt, held, ...ledger.deadlines]),
  };
  return { ...mergeAll([...outlooks, own]), status: held ? undefined : status, urgent: true };
}

/** Until it has, there is nothing to poll for: the first pod brings a pass. */
function hasPods({ metadata, spec, status }: WorkloadSpread, { view }: Context): boolean {
  const counted = status?.subsetStatuses?.some(({ replicas }) => replicas > 0);
  return counted || podsControlledBy(view, metadata.namespace, spec.targetRef).length > 0;
}

export function planSpread(spread: WorkloadSpread, context: Context): Plan {
  if (!spread.spec?.subsets || isTerminating(spread)) return {};
  const { subsets, targetRef, targetFilter } = spread.spec;
  const source = sourceOf(targetRef);
  const relative = hasPercentages(subsets);
  // This starts the watch that tells of a new size.
  if (source && relative) context.view.get(source, { namespace: spread.metadata.namespace, name: targetRef.name });
  const polled = !targetKindOf(targetRef) || (relative && (!source || !!targetFilter?.replicasPathList?.length));
  const active = polled && hasPods(spread, context);
  // Only an edit of the whitelist can make such a kind a target.
  const unlisted = active && !targetKindOf(targetRef) && typeof whitelisted(targetRef, context) === "string";
  const [poll, follows] = unlisted
    ? [undefined, [configurationOf(context)]]
    : [active ? context.now + POLL : undefined, []];
  try {
    const plan = planWithin(spread, limitsOf(spread, context), context);
    return { ...plan, follows, wakeAt: earliest([plan.wakeAt, poll]) };
  } catch (error) {
    if (!(error instanceof Unsized)) throw error;
    const message = `cannot work out the percentages: ${error.message}`;
    return {
      waits: [{ reason: TARGET_SIZE_UNKNOWN, subject: targetRef.name, message, event: "Warning", passive: true }],
      wakeAt: poll,
      follows,
    };
  }
}
