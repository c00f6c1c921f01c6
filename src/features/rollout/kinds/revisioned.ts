/** The kinds that keep ControllerRevisions, and own their pods directly. */
import { CLONESETS, type CloneSet } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS, type AdvancedDaemonSet } from "#api/daemonset/schema";
import { ADVANCED_STATEFUL_SETS, type AdvancedStatefulSet } from "#api/statefulset/schema";
import type { DaemonSet, PodTemplate, StatefulSet } from "#kube/objects";
import { DAEMON_SETS, REVISIONS, STATEFUL_SETS } from "#kube/resource";
import type { Context } from "#runtime/context";
import type { View } from "#runtime/view";
import { liveChildren } from "#workload/owners/adoption";
import { hashOf, readRevision, storedRevisions } from "#workload/revisions/revisions";
import { advancedDaemonSetSource, advancedStatefulSetSource, cloneSetSource } from "#workload/sources";
import { defaultTemplate } from "#workload/templates/admission";
import { meaningOf } from "#workload/templates/canonical-form";
import { targetSource } from "../targets.ts";
import type { Observed, PastRevision, ReleaseTarget, WorkloadKind } from "./kind.ts";
import { activePodsOf, CHANGE_CAUSE, countPods, hasCaughtUp, replicasOf, revisionOf } from "./kind.ts";

type Counted = CloneSet | StatefulSet | AdvancedStatefulSet;
type Daemons = DaemonSet | AdvancedDaemonSet;
/** How a kind's pods spell a revision, given its name. */
type Spelling = (name: string) => string;

const inFull: Spelling = (name) => name;

function sameMeaning(a: PodTemplate, b: PodTemplate): boolean {
  return meaningOf(a).text === meaningOf(b).text;
}

function sameOnceDefaulted(
  { spec }: ReleaseTarget,
  { spec: { template } }: ReleaseTarget,
  { gates }: Context,
): boolean {
  return sameMeaning(defaultTemplate(spec.template, template, gates), template);
}

function historyOf(workload: ReleaseTarget, view: View, spell: Spelling): PastRevision[] {
  return liveChildren(view, REVISIONS, workload)
    .flatMap((stored): PastRevision[] => {
      const { name, creationTimestamp: created, annotations } = stored.metadata;
      const found = readRevision(stored)?.template;
      const identity = { number: stored.revision, label: spell(name), created, cause: annotations?.[CHANGE_CAUSE] };
      return found ? [{ ...identity, template: { metadata: found.metadata, spec: found.spec } }] : [];
    })
    .sort((a, b) => a.number - b.number);
}

interface RevisionStatus {
  readonly replicas: number;
  readonly minReadySeconds?: number;
  readonly update?: string;
  readonly current?: string;
}

function observeRevisions(
  workload: ReleaseTarget,
  status: RevisionStatus,
  { view, now }: Pick<Context, "view" | "now">,
): Observed {
  const { replicas, minReadySeconds = 0, update = "", current } = status;
  const pods = activePodsOf(view, workload);
  const updated = pods.filter((pod) => update !== "" && revisionOf(pod) === hashOf(update));
  return {
    replicas,
    settled: hasCaughtUp(workload) && update !== "",
    revision: update,
    podTemplateHash: update,
    stableRevision: current,
    ...countPods(pods, updated, minReadySeconds, now),
  };
}

type Reading<W extends ReleaseTarget> = Pick<WorkloadKind<W>, "exemption" | "stableOf" | "observe" | "history">;

function counted<W extends Counted>(spell: Spelling, minReadySeconds: (set: W) => number | undefined): Reading<W> {
  const spelled = (name: string | undefined): string | undefined => name && spell(name);
  return {
    exemption: ({ spec }) =>
      spec.replicas === 0 ? "no replicas" : spec.updateStrategy?.type === "OnDelete" ? "OnDelete" : undefined,
    stableOf(_, stored, view) {
      const { replicas = 0, updatedReplicas = 0, currentRevision, updateRevision } = stored.status ?? {};
      if (updatedReplicas < replicas) return spelled(currentRevision);
      // Outside a release every pod has the stored template, even if `currentRevision` does not say so yet.
      const own = historyOf(stored, view, spell).findLast(({ template }) =>
        sameMeaning(template, stored.spec.template),
      );
      return own?.label ?? spelled(updateRevision);
    },
    observe(set, context) {
      const [update, current] = [set.status?.updateRevision, set.status?.currentRevision].map(spelled);
      const status = { replicas: replicasOf(set), minReadySeconds: minReadySeconds(set), update, current };
      return observeRevisions(set, status, context);
    },
    history: (set, view) => historyOf(set, view, spell),
  };
}

function daemons<W extends Daemons>(updateOf: (set: W, view: View) => string | undefined): Reading<W> {
  return {
    // A DaemonSet's status names no current revision, so the one that most pods have stands in for it.
    stableOf(_, stored, view) {
      const history = historyOf(stored, view, hashOf);
      const own = history.findLast(({ template }) => sameMeaning(template, stored.spec.template));
      const { desiredNumberScheduled = 0, updatedNumberScheduled = 0 } = stored.status ?? {};
      if (own && updatedNumberScheduled >= desiredNumberScheduled) return own.label;
      const labels = activePodsOf(view, stored).map(revisionOf);
      const podsOn = ({ label }: PastRevision): number => labels.filter((each) => each === label).length;
      return history.toSorted((a, b) => podsOn(a) - podsOn(b)).at(-1)?.label;
    },
    observe(set, context) {
      const update = updateOf(set, context.view);
      const hashes = storedRevisions(context.view, set).map(({ metadata }) => hashOf(metadata.name));
      const current = hashes.findLast((hash) => hash !== hashOf(update ?? ""));
      const replicas = set.status?.desiredNumberScheduled ?? 0;
      return observeRevisions(set, { replicas, minReadySeconds: set.spec.minReadySeconds, update, current }, context);
    },
    history: (set, view) => historyOf(set, view, hashOf),
  };
}

export const cloneSetKind: WorkloadKind<CloneSet> = {
  ...counted<CloneSet>(hashOf, ({ spec }) => spec.minReadySeconds),
  resource: CLONESETS,
  source: cloneSetSource,
  type: "cloneset",
  styleFor: () => "partition",
  sameTemplate: sameOnceDefaulted,
};

export const statefulSetKind: WorkloadKind<StatefulSet> = {
  ...counted<StatefulSet>(inFull, ({ spec }) => spec.minReadySeconds),
  resource: STATEFUL_SETS,
  source: targetSource(STATEFUL_SETS),
  type: "statefulset",
  styleFor: () => "ordinals",
};

export const advancedStatefulSetKind: WorkloadKind<AdvancedStatefulSet> = {
  ...counted<AdvancedStatefulSet>(inFull, ({ spec }) => spec.updateStrategy?.rollingUpdate?.minReadySeconds),
  resource: ADVANCED_STATEFUL_SETS,
  source: advancedStatefulSetSource,
  type: "statefulset",
  styleFor: () => "partition",
  sameTemplate: sameOnceDefaulted,
};

export const daemonSetKind: WorkloadKind<DaemonSet> = {
  ...daemons<DaemonSet>(
    (set, view) =>
      storedRevisions(view, set)
        .flatMap((stored) => readRevision(stored) ?? [])
        .findLast(({ template }) => sameMeaning(template, set.spec.template))?.hash,
  ),
  resource: DAEMON_SETS,
  source: targetSource(DAEMON_SETS),
  type: "daemonset",
  styleFor: () => "on-delete",
};

export const advancedDaemonSetKind: WorkloadKind<AdvancedDaemonSet> = {
  ...daemons<AdvancedDaemonSet>(({ status }) => status?.updateRevision),
  resource: ADVANCED_DAEMON_SETS,
  source: advancedDaemonSetSource,
  type: "daemonset",
  styleFor: () => "partition",
  exemption: ({ spec }) => (spec.updateStrategy?.type === "OnDelete" ? "OnDelete" : undefined),
};
