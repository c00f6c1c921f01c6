/** The rolling update: which nodes it covers, and how many of them it takes at a time. */
import { GATE_CONDITION, LABEL } from "#api/keys";
import { matches } from "#kube/selector";
import type { PlanPart } from "#runtime/plan";
import type { PodAction } from "#workload/budget/spend";
import type { InPlaceVerdict } from "#workload/in-place/verdict";
import { inPlaceJudge, updateInPlace } from "#workload/lifecycle/pod-actions";
import { runsOn } from "#workload/native/daemonset";
import type { Pod } from "#workload/pod/pod";
import { revisionHashOf } from "#workload/revisions/revisions";
import { PAUSED, UPDATE_LIMITED } from "#workload/status/wait-reasons";
import { failedPods } from "./back-off.ts";
import { createPod, failureInTheWay } from "./create.ts";
import { retireMember } from "./remove.ts";
import { type DaemonPod, isEligible, mayRevertLeftovers, type NodePods, type Snapshot } from "./snapshot.ts";

type Judge = (pod: Pod) => InPlaceVerdict;

/** A node that has an old pod and no new one. */
interface Due extends NodePods {
  readonly old: DaemonPod;
}

interface Pacing {
  /** The nodes that already count against maxUnavailable or maxSurge. */
  readonly charged: readonly NodePods[];
  readonly limit: number;
  readonly field: string;
  step(site: Due): PodAction[];
}

function judgeOf({ policy, history, context }: Snapshot): Judge {
  if (policy.method !== "InPlaceIfPossible")
    return () => ({ inPlace: false, why: "the rolling update type is Standard" });
  const judge = inPlaceJudge(history, history.update, context);
  const ungated: InPlaceVerdict = {
    inPlace: false,
    why: `it lacks the ${GATE_CONDITION.inPlaceUpdate} readiness gate`,
  };
  return (pod) => (pod.spec.readinessGates.includes(GATE_CONDITION.inPlaceUpdate) ? judge(pod) : ungated);
}

/** A node that may only keep its pod is updated in place or not at all. If that pod is down, it must not halt others. */
function takesPart({ context }: Snapshot, site: NodePods, judge: Judge): boolean {
  if (site.eligibility.is !== "keep-only") return isEligible(site);
  if (context.gates.DaemonSetPruneIneligibleNodes || site.node?.readySince === undefined) return false;
  return site.fresh !== undefined || (site.old !== undefined && judge(site.old.pod).inPlace);
}

/** The nodes that the partition lets through: those already updated or updating, then the rest by descending name. */
function scopeOf(snapshot: Snapshot, judge: Judge): NodePods[] {
  const { partition, selector } = snapshot.policy;
  const sites = snapshot.sites.filter((site) => takesPart(snapshot, site, judge)).reverse();
  const due = sites.filter(
    ({ fresh, old, node }) => !fresh && old && (!selector || matches(selector, node?.metadata.labels)),
  );
  // In a release, a node whose pod is down counts against maxUnavailable in any step, so it is updated first.
  const isUp = (site: NodePods): number => Number(!snapshot.allowance || !isDown(site));
  // Stable pods go after those of a superseded template, because the Service may be pinned to them.
  const isStable = ({ old }: NodePods): number => Number(!!old && revisionHashOf(old.pod) === snapshot.stable?.hash);
  return [
    ...sites.filter(({ fresh }) => fresh),
    ...sites.filter(({ fresh, old }) => !fresh && !old),
    ...due.sort((a, b) => isUp(a) - isUp(b) || isStable(a) - isStable(b)),
  ].slice(0, Math.max(sites.length - partition, 0));
}

/** The nodes that the partition lets through, and that still have an old pod. */
export function nodesDue(snapshot: Snapshot): NodePods[] {
  return scopeOf(snapshot, judgeOf(snapshot)).filter(({ old }) => old);
}

function livePods({ members }: NodePods): number {
  return members.filter(({ live }) => live).length;
}

function isDown(site: NodePods): boolean {
  return livePods(site) !== 1 || !(site.fresh ?? site.old)?.available;
}

/** Returns nodes to the stable revision, at the set's own pace. With a surge, the stable pod starts first. */
function takeBack(snapshot: Snapshot): PodAction[] {
  const { returning, stable, sites, policy } = snapshot;
  // maxUnavailable does not count a node that the new template leaves out, so a pod that serves there must stay.
  const isCounted = (site: NodePods): boolean => isEligible(site) || policy.maxSurge > 0 || isDown(site);
  const leftovers = mayRevertLeftovers(snapshot)
    ? sites.filter(
        (site) =>
          site.old?.leftover &&
          livePods(site) === 1 &&
          isCounted(site) &&
          stable &&
          runsOn(stable.template.spec, site.name, snapshot.context.view),
      )
    : [];
  const reason = leftovers.length > 0 ? "its revision was rolled back" : "more pods are new than the release allows";
  const due = leftovers.length > 0 ? leftovers : [...returning].filter(({ old }) => !old);
  if (policy.maxSurge > 0) {
    const room = Math.max(policy.maxSurge - sites.filter((site) => livePods(site) > 1).length, 0);
    const next = due.filter((site) => !failureInTheWay(snapshot, site)).slice(0, room);
    return next.map((site) => createPod(snapshot, site, reason, stable));
  }
  const excess = due.flatMap(({ fresh, old }) => fresh ?? old ?? []);
  const spare = Math.max(policy.maxUnavailable - sites.filter(isEligible).filter(isDown).length, 0);
  const serving = excess.filter(({ available }) => available).slice(0, spare);
  const taken = [...excess.filter(({ available }) => !available), ...serving];
  if (leftovers.length === 0 || !stable) return taken.flatMap((member) => retireMember(snapshot, member, reason));
  const back = { ...snapshot, history: { ...snapshot.history, update: stable } };
  const judge = judgeOf(back);
  return taken.flatMap((member) => updateMember(back, member, judge));
}

function updateMember(snapshot: Snapshot, member: DaemonPod, judge: Judge): PodAction[] {
  const { hash, name } = snapshot.history.update;
  const verdict = judge(member.pod);
  if (!verdict.inPlace) return retireMember(snapshot, member, `it is due for revision ${name}, and ${verdict.why}`);
  const marks = { metadata: { labels: { [LABEL.revision]: hash } } };
  const update = { revision: hash, changes: verdict.changes, graceSeconds: 0, marks };
  return updateInPlace(member.pod, update, undefined, snapshot.context);
}

function replacing(snapshot: Snapshot, scope: readonly NodePods[], judge: Judge): Pacing {
  const { policy } = snapshot;
  return {
    // In a release, maxUnavailable holds for the whole set, and not only for the nodes of the present step.
    charged: (snapshot.allowance ? snapshot.sites.filter(isEligible) : scope).filter(isDown),
    limit: policy.maxUnavailable,
    field: "maxUnavailable",
    step: ({ old }) => updateMember(snapshot, old, judge),
  };
}

function surging(snapshot: Snapshot, scope: readonly NodePods[]): Pacing {
  const { policy, history } = snapshot;
  return {
    // A new pod that fails still counts against the limit. Otherwise a bad template would spread to every node.
    charged: scope.filter((site) => livePods(site) > 1 || (site.old && failedPods(site).length > 0)),
    limit: policy.maxSurge,
    field: "maxSurge",
    step: (site) =>
      failureInTheWay(snapshot, site)
        ? []
        : [createPod(snapshot, site, `the node is due for revision ${history.update.name}`)],
  };
}

export function planUpdate(snapshot: Snapshot): PlanPart<PodAction> {
  const { policy, history } = snapshot;
  const judge = judgeOf(snapshot);
  const scope = policy.method === "OnDelete" ? [] : scopeOf(snapshot, judge);
  // Duplicates are cleared up first.
  const due = scope.filter((site): site is Due => site.old !== undefined && livePods(site) === 1);
  if (due.length === 0) return { actions: takeBack(snapshot) };
  if (policy.paused) {
    const message = `the update to ${history.update.name} is paused`;
    return { waits: [{ reason: PAUSED, message, event: "Normal", passive: true }] };
  }
  const pacing = policy.maxSurge > 0 ? surging(snapshot, scope) : replacing(snapshot, scope, judge);
  const charged = new Set(pacing.charged);
  // A node whose pod is down has nothing to lose.
  const isFree = (site: Due): boolean => !site.old.available || charged.has(site);
  const paying = due.filter((site) => !isFree(site)).slice(0, Math.max(pacing.limit - charged.size, 0));
  const taken = [...due.filter(isFree), ...paying];
  const [awaited] = [...charged, ...paying];
  const subject = awaited && (awaited.fresh ?? awaited.old)?.pod.metadata.name;
  const message = `taking more nodes for ${history.update.name} would exceed ${pacing.field} (${pacing.limit}), until node ${awaited?.name} has an available new pod`;
  return {
    actions: taken.flatMap((site) => pacing.step(site)),
    waits: taken.length < due.length ? [{ reason: UPDATE_LIMITED, subject, message }] : [],
  };
}
