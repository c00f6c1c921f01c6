/** Webhooks that the API server calls only for the objects that some policy selects. */
import type { KubeObject, LabelSelector } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Context, Settings } from "../../context.ts";
import type { Source } from "../../view.ts";
import type { AdmissionRequest, Operation, Verdict, Webhook } from "../webhook.ts";

/** One sort of request, such as the deletion of a pod. */
export interface RequestKind {
  readonly resource: Resource;
  readonly operation: Operation;
  readonly subresource?: string;
  /** CEL that is false for requests which no rule cares about. */
  readonly condition?: string;
}

/** Requests that must reach a rule: those that meet everything given here. Others may reach it too. */
export interface Scope {
  /** Some of the rule's `requests`. By default, all of them. */
  readonly requests?: readonly RequestKind[];
  readonly namespaces?: readonly string[];
  readonly namespaceSelector?: LabelSelector;
  readonly names?: readonly string[];
  /** On the new object for a creation, and otherwise on the stored one. An eviction has no labels, so it always passes. */
  readonly selector?: LabelSelector;
  /** CEL, which must not fail on any object. Quote users' text with `celText`. Evictions and older servers ignore it. */
  readonly condition?: string;
  /** The list that `VALUES` stands for in `condition`. Lists get merged, so adding a value may only widen the scope. */
  readonly values?: readonly string[];
  /** Stands in for `selector` and `condition` on a server without CEL. */
  readonly fallbackSelector?: LabelSelector;
}

/**
 * A kind whose objects bring requests into scope. A scope widens in the kind's validating webhook or, for a source with
 * a selector, in the scoped webhook whose mutation makes an object match it.
 */
export interface Policies<T extends KubeObject = KubeObject> {
  /** The one that the rule reads. It must keep the whole spec. */
  readonly source: Source<T>;
  /** The policy's scopes. They may depend on its name, namespace and spec, and on nothing else in it. */
  scopes(policy: T, context: Context): readonly Scope[];
  /** Other watches that `scopes` reads. They start on demand. */
  readonly inputs?: readonly Source[];
}

export interface ScopedRule {
  /** The rule is called for these alone. */
  readonly requests: readonly RequestKind[];
  enabled?(settings: Settings): boolean;
  readonly policies?: Policies;
  /** Scopes that need no policy object. */
  staticScopes?(settings: Settings): readonly Scope[];
  /**
   * `request.object` is as the earlier rules left it. The rule must check for itself that a policy applies, and must
   * change nothing when it meets its own result: a request that two entries match comes twice.
   */
  review(request: AdmissionRequest, context: Context): Verdict;
}

export interface ScopedWebhook extends Pick<Webhook, "phase" | "name" | "path"> {
  /** The name of the webhook configuration that the manager keeps for it. */
  readonly configuration: string;
  /** The installed configuration of the same phase, which says where the webhook server is. */
  readonly installed: string;
  enabled?(settings: Settings): boolean;
  /** A request passes when no replica answers, or a rule fails. */
  readonly failsOpen?: true;
  /** It is called again if a later webhook changes the object. */
  readonly reinvoked?: true;
  /** In order. The first refusal ends the review, and reservations are written in this order. */
  readonly rules: readonly ScopedRule[];
}

/** Keeps the type of a policy tied to its source inside a rule. */
export function policiesIn<T extends KubeObject>(
  source: Source<T>,
  scopes: Policies<T>["scopes"],
  inputs?: readonly Source[],
): Policies {
  return { source, scopes, inputs };
}

function isRequest(request: AdmissionRequest, { resource, operation, subresource }: RequestKind): boolean {
  return (
    request.operation === operation &&
    request.resource.resource === resource.plural &&
    request.resource.group === resource.group &&
    (request.subResource || undefined) === subresource
  );
}

export function activeRules(webhook: ScopedWebhook, settings: Settings): ScopedRule[] {
  return webhook.enabled?.(settings) === false ? [] : webhook.rules.filter((rule) => rule.enabled?.(settings) ?? true);
}

/** A rule whose policies cannot be read is off. It must not block the requests that other rules bring to the webhook. */
export function isOn({ policies }: ScopedRule, { view }: Context): boolean {
  return !(policies && view.isOff?.(policies.source));
}

/** Runs the rules in order, and sums up what they say. */
export function reviewInOrder(rules: readonly ScopedRule[], request: AdmissionRequest, context: Context): Verdict {
  let sum: Verdict = {};
  for (const rule of rules) {
    if (!rule.requests.some((kind) => isRequest(request, kind)) || !isOn(rule, context)) continue;
    const object = (sum.object as KubeObject | undefined) ?? request.object;
    const verdict = rule.review({ ...request, object }, context);
    const warnings = [...(sum.warnings ?? []), ...(verdict.warnings ?? [])];
    if (verdict.refusal) return { ...verdict, warnings };
    sum = {
      object: verdict.object ?? sum.object,
      warnings,
      reservations: [...(sum.reservations ?? []), ...(verdict.reservations ?? [])],
      effects: [...(sum.effects ?? []), ...(verdict.effects ?? [])],
    };
  }
  return sum;
}
