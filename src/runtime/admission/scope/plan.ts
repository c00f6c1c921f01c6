/** Decides a scoped webhook's configuration. The leader uses it to narrow, and any replica to widen. */
import { digest } from "#kube/hash";
import { jsonEqual } from "#kube/json";
import { sortedSet } from "#kube/lists";
import type { KubeObject } from "#kube/objects";
import { NAMESPACES } from "#kube/resource";
import { create, patch, type Write } from "../../actions.ts";
import type { Context } from "../../context.ts";
import { earliest } from "../../plan.ts";
import { Missing, readLive } from "../../view.ts";
import type { PendingScopes, ScopedConfiguration } from "./configuration.ts";
import { draftOf, isCurrent, resourceOf, stateOf } from "./configuration.ts";
import { matchesFor } from "./entries.ts";
import { isContested, nextRepairAt, repairsInARow } from "./foreign-edits.ts";
import type { PolicyTracker } from "./policy-tracker.ts";
import { activeRules, isOn, type Scope, type ScopedRule, type ScopedWebhook } from "./scope.ts";
import { bounded, NAMESPACE_NAME, namespacesOf } from "./terms.ts";

const MATCH_CONDITIONS = { beta: 28, stable: 30 };
const NAMESPACE_NAME_LABEL_SINCE = 21;
/** A line break, which manifests use as a placeholder. */
const EMPTY_BUNDLE = "Cg==";

export interface ScopeInput {
  readonly webhook: ScopedWebhook;
  readonly exempt: readonly string[];
  readonly tracker: PolicyTracker;
  readonly installed: ScopedConfiguration;
  readonly stored: ScopedConfiguration | undefined;
  /** Write the next serial although nothing else changes. */
  readonly evenIfCurrent?: boolean;
}

function complete(rule: ScopedRule, scopes: readonly Scope[] | undefined): Scope[] {
  return (scopes ?? []).map((scope) => ({ ...bounded(scope), requests: scope.requests ?? rule.requests }));
}

export function scopesOfPolicy(rule: ScopedRule, policy: KubeObject, context: Context): Scope[] {
  try {
    return complete(rule, rule.policies?.scopes(policy, context));
  } catch (error) {
    if (error instanceof Missing) throw error;
    // One unreadable policy must not stop the others, and what it selects is unknown.
    const { namespace } = policy.metadata;
    return complete(rule, [{ namespaces: namespace ? [namespace] : undefined }]);
  }
}

export function staticScopesOf(rule: ScopedRule, context: Context): Scope[] {
  return complete(rule, rule.staticScopes?.(context));
}

export function hasMatchConditions({ server }: Context): boolean {
  return server.minor >= MATCH_CONDITIONS.beta;
}

function storedScopes(webhook: ScopedWebhook, context: Context): Scope[] {
  const rules = activeRules(webhook, context).filter((rule) => isOn(rule, context));
  return rules.flatMap((rule) => [
    ...staticScopesOf(rule, context),
    ...(rule.policies ? context.view.all(rule.policies.source) : []).flatMap((it) => scopesOfPolicy(rule, it, context)),
  ]);
}

/** The pending policies that our cache does not have yet. First the cache catches up with the configuration's writer. */
function stillPending({ tracker, stored }: ScopeInput, { view, now }: Context): PendingScopes[] {
  const state = stateOf(stored);
  if (!tracker.knows(state?.digest)) for (const source of tracker.readable()) view.relist(source);
  return (state?.pending ?? []).filter((policy) => {
    if (tracker.hasSeen(policy)) return false;
    const source = tracker.sourceOf(policy);
    return now < policy.deadline || (source !== undefined && view.relist(source) < policy.deadline);
  });
}

/** Gives namespaces the label that later releases of Kubernetes set themselves. */
function labelNamespaces(names: readonly string[], { view, server }: Context): Write[] {
  if (server.minor >= NAMESPACE_NAME_LABEL_SINCE) return [];
  return sortedSet(names).flatMap((name) => {
    const namespace = name ? readLive(view, NAMESPACES, { name }) : undefined;
    if (!namespace || namespace.metadata.labels?.[NAMESPACE_NAME] === name) return [];
    return [patch(NAMESPACES, namespace, { metadata: { labels: { [NAMESPACE_NAME]: name } } }, { guard: "uid" })];
  });
}

/** An installer's apply can drop the authority, which is published again only at the next check. Until then the last one holds. */
function trusting({ installed, stored }: ScopeInput): ScopedConfiguration {
  const [first] = installed.webhooks ?? [];
  const caBundle = stored?.webhooks?.[0]?.clientConfig.caBundle;
  if (!first || !caBundle || (first.clientConfig.caBundle ?? EMPTY_BUNDLE) !== EMPTY_BUNDLE) return installed;
  return { ...installed, webhooks: [{ clientConfig: { ...first.clientConfig, caBundle } }] };
}

export function planScope(
  input: ScopeInput,
  added: readonly PendingScopes[],
  context: Context,
): { writes: Write[]; serial: number; wakeAt?: number } {
  const { webhook, exempt, tracker, stored } = input;
  const installed = trusting(input);
  const { minor } = context.server;
  const kept = stillPending(input, context);
  const pending = [...kept, ...added.filter((policy) => !kept.some((other) => jsonEqual(other, policy)))];
  const scopes = [...storedScopes(webhook, context), ...pending.flatMap((policy) => policy.scopes)];
  const matches = matchesFor(scopes, exempt, hasMatchConditions(context));
  const labelling = labelNamespaces([...exempt, ...scopes.flatMap((scope) => namespacesOf(scope) ?? [])], context);
  const wakeAt = earliest(pending.map(({ deadline }) => deadline));
  const before = stateOf(stored);
  const wanted = { serial: 0, digest: tracker.digest, pending };
  const written = digest(draftOf(webhook, installed, matches, wanted));
  const state = { ...wanted, written, serial: before?.serial ?? 0, repairs: before?.repairs };
  const current =
    stored && isCurrent(stored, draftOf(webhook, installed, matches, state), minor < MATCH_CONDITIONS.stable);
  if (current && !input.evenIfCurrent) return { writes: labelling, serial: state.serial, wakeAt };
  // A policy that is being admitted never waits for a pause between repairs.
  const isRepair = before?.written === written && added.length === 0 && !input.evenIfCurrent;
  if (isRepair && isContested(state, context.now) && context.now < nextRepairAt(state))
    return { writes: labelling, serial: state.serial, wakeAt: earliest([wakeAt, nextRepairAt(state)]) };
  const repairs = isRepair ? repairsInARow(state, context.now) + 1 : undefined;
  // The time keeps it rising when a configuration is deleted and made again.
  const serial = Math.max(state.serial + 1, Math.floor(context.now));
  const draft = draftOf(webhook, installed, matches, { ...state, serial, repairs });
  const resource = resourceOf(webhook);
  return { writes: [...labelling, stored ? patch(resource, stored, draft) : create(resource, draft)], serial, wakeAt };
}
