import { ADVANCED_DAEMON_SETS } from "../../api/daemonset/kind.ts";
import type { AdvancedDaemonSet } from "../../api/daemonset/schema.ts";
import { LABEL } from "../../api/keys.ts";
import { holdOf } from "../../api/rollout/hold.ts";
import { compareText } from "../../kube/json.ts";
import type { PodSpec } from "../../kube/types.ts";
import type { PlanContext } from "../../runtime/feature.ts";
import { byAge } from "../../workload/age.ts";
import { type Allowance, allowanceFor, stableRevisionOf } from "../../workload/allowance.ts";
import { isAvailable } from "../../workload/availability.ts";
import { type Standing, standingOf, withDaemonTolerations } from "../../workload/daemon-nodes.ts";
import { stateOf } from "../../workload/lifecycle.ts";
import { podsByNode } from "../../workload/node-pods.ts";
import { claimPods, type Ownership, orphansFor } from "../../workload/ownership.ts";
import { isActive, type Pod } from "../../workload/pod.ts";
import { type History, planHistory, type Revision, readRevision, revisionHashOf } from "../../workload/revisions.ts";
import { type CachedNode, nodeSource } from "../../workload/sources.ts";
import { meaningOf } from "../../workload/template-form.ts";
import { isUpdating } from "../../workload/upkeep.ts";
import { type Policy, policyOf } from "./policy.ts";

export interface Member {
  readonly pod: Pod;
  /** Neither terminating, finished nor at the preDelete hook, from which there is no way back. */
  readonly live: boolean;
  /** It has the present template. */
  readonly updated: boolean;
  /** Live, available, and through with any update in place. */
  readonly available: boolean;
}

/** A node and the set's pods on it. */
export interface Site {
  readonly name: string;
  readonly node?: CachedNode;
  readonly standing: Standing;
  /** The best first: bound, then oldest. */
  readonly members: readonly Member[];
  /** The live pods that may stay. Only a surge has both. */
  readonly old?: Member;
  readonly fresh?: Member;
}

/** Everything that one pass knows about a set. */
export interface Snapshot {
  readonly set: AdvancedDaemonSet;
  readonly policy: Policy;
  readonly context: PlanContext;
  readonly ownership: Ownership;
  readonly history: History;
  /** The template's spec with the tolerations that every pod gets. */
  readonly podSpec: PodSpec;
  /** The nodes that are eligible or have a pod, by ascending name. */
  readonly sites: readonly Site[];
  /** While a Rollout holds the set: what has set the partition, and the revision of the pods beyond it. */
  readonly allowance?: Allowance;
  readonly stable?: Revision;
  /** The nodes whose new pod is beyond the allowance, as after others have left. They go back to the stable revision. */
  readonly returning: ReadonlySet<Site>;
}

const SPARED: Standing = { is: "keep-only", why: "is left out by a template that is not released yet" };

export function isEligible({ standing }: Pick<Site, "standing">): boolean {
  return standing.is === "eligible";
}

function bestFirst(a: Pod, b: Pod): number {
  return Number(!a.spec.nodeName) - Number(!b.spec.nodeName) || byAge(a, b);
}

/** Adopted revisions can hold the same template under other hashes, and their pods must not restart. */
function presentHashes({ stored, update }: History): Set<string> {
  const { text } = meaningOf(update.template);
  const equal = stored
    .flatMap((each) => readRevision(each) ?? [])
    .filter(({ template }) => meaningOf(template).text === text);
  return new Set([update, ...equal].map(({ hash }) => hash));
}

/** Those that still have an old pod come first, and then those whose new pod is down. */
function beyond(sites: readonly Site[], tolerated: number, stableSpec: PodSpec): Site[] {
  const updated = sites.filter((site) => isEligible(site) && site.fresh);
  const cost = ({ old, fresh }: Site): number => (old ? 0 : fresh?.available ? 2 : 1);
  return updated
    .filter(({ node }) => standingOf(stableSpec, node).is === "eligible")
    .sort((a, b) => cost(a) - cost(b))
    .slice(0, Math.max(updated.length - tolerated, 0));
}

export function takeSnapshot(set: AdvancedDaemonSet, context: PlanContext): Snapshot {
  const { view, now } = context;
  const history = planHistory(view, ADVANCED_DAEMON_SETS, set, { hashLabel: LABEL.revision });
  const ownership = claimPods(view, ADVANCED_DAEMON_SETS, set, orphansFor(view, set).filter(isActive));
  const podSpec = withDaemonTolerations(set.spec.template.spec);
  const nodes = new Map(view.all(nodeSource).map((node) => [node.metadata.name, node]));
  const pods = podsByNode(ownership.pods);
  const places = [...new Set([...nodes.keys(), ...pods.keys()])]
    .map((name) => ({ name, node: nodes.get(name), standing: standingOf(podSpec, nodes.get(name)) }))
    .filter((place) => isEligible(place) || pods.has(place.name))
    .sort((a, b) => compareText(a.name, b.name));
  const written = policyOf(set, places.filter(isEligible).length);
  const allowance = allowanceFor(set, history, written.replicas, view);
  const policy = allowance ? { ...written, partition: written.replicas - allowance.pods, progressive: false } : written;
  const stable = stableRevisionOf(set, history);
  const stableSpec = stable && !holdOf(set)?.ending ? withDaemonTolerations(stable.template.spec) : undefined;
  const present = presentHashes(history);

  function memberOf(pod: Pod): Member {
    const live = isActive(pod) && stateOf(pod) !== "PreparingDelete";
    const available = live && isAvailable(pod, policy.minReadySeconds, now) && !isUpdating(pod, context);
    return { pod, live, available, updated: present.has(revisionHashOf(pod)) };
  }

  const sites = places.map((place): Site => {
    const members = (pods.get(place.name) ?? []).toSorted(bestFirst).map(memberOf);
    // Of duplicates, one that serves never gives way to one that does not.
    const live = members.filter((member) => member.live).sort((a, b) => Number(b.available) - Number(a.available));
    const staying = policy.maxSurge > 0 ? live : live.slice(0, 1);
    const old = staying.find(({ updated }) => !updated);
    // A template that leaves nodes out takes their pods only once the release's steps are over.
    const spared = old && stableSpec && place.standing.is === "excluded" && standingOf(stableSpec, place.node);
    return {
      ...place,
      ...(spared && spared.is !== "excluded" && { standing: SPARED }),
      members,
      old,
      fresh: staying.find(({ updated }) => updated),
    };
  });
  const canReturn = stableSpec && stable?.hash !== history.update.hash && !policy.paused;
  const returning = new Set(canReturn && allowance ? beyond(sites, allowance.tolerated, stableSpec) : []);
  return { set, policy, context, ownership, history, podSpec, sites, allowance, stable, returning };
}
