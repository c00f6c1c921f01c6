/** The pods for which some request fails while the manager is down, found from the entries that the manager would write. */
import { LABEL } from "#api/keys";
import { hasCode } from "#kube/errors";
import { compareText } from "#kube/json";
import { groupBy, groupToMap, sortedSet, sum } from "#kube/lists";
import { controllerOf, type KubeObject } from "#kube/objects";
import { PODS } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { type EntryMatch, matchesFor } from "#runtime/admission/scope/entries";
import { hasMatchConditions, scopesOfPolicy, staticScopesOf } from "#runtime/admission/scope/plan";
import { exemptNamespaces } from "#runtime/admission/scope/reconciler";
import { activeRules, type Scope, type ScopedRule } from "#runtime/admission/scope/scope";
import { qualifiedName } from "#runtime/cache/access";
import type { Context } from "#runtime/context";
import type { Source } from "#runtime/view";
import { controllersOf } from "#workload/owners/controllers";
import { isActive, type Pod, podSource } from "#workload/pod/pod";
import { namespaceSource } from "#workload/sources";
import { EntryMatcher, OPERATIONS, type PodRequest, requestAbout } from "./entries.ts";

interface DependentGroup {
  readonly namespace: string;
  /** Such as `CloneSet web`. */
  readonly owner: string;
  readonly pods: number;
  /** Such as `create`, `delete` and `evict`. */
  readonly blocked: readonly string[];
  /** Such as `SidecarSet logs`. */
  readonly policies: readonly string[];
}

export interface Dependents {
  readonly total: number;
  readonly groups: readonly DependentGroup[];
  readonly warnings: readonly string[];
}

interface Claimant {
  readonly title: string;
  readonly namespace?: string;
  readonly scopes: readonly Scope[];
}

const MOST_POLICIES = 5;
const NO_POLICY = "the pod's own settings, or a feature gate";
const WIDENED = "a scope that was widened to fit";

function claimantsOf(rule: ScopedRule, context: Context, hidden: Set<string>): Claimant[] {
  function policiesIn(source: Source): readonly KubeObject[] {
    try {
      return context.view.all(source);
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      hidden.add(qualifiedName(source.resource));
      return [];
    }
  }
  const { source } = rule.policies ?? {};
  const stored = (source ? policiesIn(source) : []).map((policy) => ({
    title: `${source?.resource.kind} ${policy.metadata.name}`,
    namespace: policy.metadata.namespace,
    scopes: scopesOfPolicy(rule, policy, context),
  }));
  return [{ title: NO_POLICY, scopes: staticScopesOf(rule, context) }, ...stored].filter(
    ({ scopes }) => scopes.length > 0,
  );
}

/** Pods with one owner that differ in no label that a scope names are judged once. */
function alike(pods: readonly Pod[], scopes: string): [Pod, ...Pod[]][] {
  const named = new Map<string, boolean>();
  const isNamed = ([key]: [string, string]): boolean =>
    named.get(key) ?? !!named.set(key, scopes.includes(key)).get(key);
  const signature = (pod: Pod): string =>
    JSON.stringify([
      controllerOf(pod)?.uid ?? pod.metadata.uid,
      pod.status.phase,
      Object.entries(pod.metadata.labels ?? {}).filter(isNamed),
    ]);
  return [...groupToMap(pods, signature).values()];
}

export function findDependents(context: Context): Dependents {
  const { view } = context;
  const [hidden, matcher] = [new Set<string>(), new EntryMatcher()];
  const entriesOf = (claimants: readonly Claimant[]): EntryMatch[] =>
    matchesFor(
      claimants.flatMap(({ scopes }) => scopes),
      exemptNamespaces(context),
      hasMatchConditions(context),
    );
  const byWebhook = FEATURES.flatMap(({ scopedWebhooks = [] }) => scopedWebhooks)
    .filter(({ failsOpen }) => !failsOpen)
    .map((webhook) =>
      activeRules(webhook, context)
        .filter(({ requests }) => requests.some(({ resource }) => resource.plural === PODS.plural))
        .flatMap((rule) => claimantsOf(rule, context, hidden)),
    );
  const entries = byWebhook.flatMap(entriesOf);
  const claimants = groupToMap(
    byWebhook.flat().map((each) => ({ ...each, entries: entriesOf([each]) })),
    ({ namespace }) => namespace,
  );
  const sent = (to: readonly EntryMatch[], request: PodRequest): boolean =>
    to.some((entry) => matcher.sends(entry, request));

  const judged = alike(view.all(podSource).filter(isActive), JSON.stringify(byWebhook)).flatMap(
    ([pod, ...others]): DependentGroup[] => {
      const { namespace = "", name } = pod.metadata;
      const labels = {
        ...view.get(namespaceSource, { name: namespace })?.metadata.labels,
        [LABEL.namespaceName]: namespace,
      };
      const blocked = Object.entries(OPERATIONS)
        .map(([word, kind]) => ({ word, request: requestAbout(pod, kind, labels) }))
        .filter(({ request }) => sent(entries, request));
      if (blocked.length === 0) return [];
      const near = [undefined, namespace].flatMap((each) => claimants.get(each) ?? []);
      // Every budget of a namespace brings in all its evictions, which says little about one pod.
      const telling = blocked.filter(({ word }) => word !== "evict");
      const policies = near.filter((each) =>
        (telling.length > 0 ? telling : blocked).some(({ request }) => sent(each.entries, request)),
      );
      const { kind, name: owner } = controllersOf(view, pod).findLast(Boolean) ?? { kind: PODS.kind, name };
      return [
        {
          namespace,
          owner: `${kind} ${owner}`,
          pods: others.length + 1,
          blocked: blocked.map(({ word }) => word),
          policies: policies.map(({ title }) => title),
        },
      ];
    },
  );

  const groups = groupBy(judged, ({ namespace, owner }) => `${namespace} ${owner}`).map(([, parts]) => {
    const policies = sortedSet(parts.flatMap((each) => each.policies));
    const more = policies.length > MOST_POLICIES ? [`${policies.length - MOST_POLICIES} more`] : [];
    return {
      ...parts[0],
      pods: sum(parts.map(({ pods }) => pods)),
      blocked: Object.keys(OPERATIONS).filter((word) => parts.some(({ blocked }) => blocked.includes(word))),
      policies: policies.length > 0 ? [...policies.slice(0, MOST_POLICIES), ...more] : [WIDENED],
    };
  });
  return {
    total: sum(groups.map(({ pods }) => pods)),
    groups: groups.sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.owner, b.owner)),
    warnings:
      hidden.size > 0
        ? [`you may not list ${sortedSet(hidden).join(", ")}, so more pods may depend on the manager`]
        : [],
  };
}
