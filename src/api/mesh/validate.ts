import { jsonEqual } from "#kube/json";
import { isLabelValue, isSubdomain } from "#kube/objects";
import type { Problem } from "#kube/problem";
import { duplicates, forbidden, ifNegative, invalid, problemsOf, required, unlessOneOf } from "#kube/problem";
import { type FieldPattern, regexProblems } from "#kube/regex";
import { nonEmptySelectorProblems, selectorProblems } from "#kube/selector";
import { PROXY_PORTS } from "./table.ts";
import type { RatePolicy, RequestRules, TrafficPolicySpec } from "./traffic-policy.ts";
import type { GroupResources, Match, VirtualApp, VirtualAppSpec } from "./virtual-app.ts";

const MOST_MATCHES = 256;

function each<T>(field: string, items: readonly T[] | undefined, check: (at: string, item: T) => Problem[]): Problem[] {
  return (items ?? []).flatMap((item, i) => check(`${field}[${i}]`, item));
}

function namesProblems(field: string, names: readonly string[]): Problem[] {
  if (names.length === 0) return [required(field)];
  return names.length > 1 && names.includes("*") ? [invalid(field, names, '"*" must be the only entry')] : [];
}

function resourcesProblems(field: string, { apiGroups, resources }: GroupResources): Problem[] {
  return [
    ...namesProblems(`${field}.apiGroups`, apiGroups),
    ...namesProblems(`${field}.resources`, resources),
    ...each(`${field}.resources`, resources, (at, name) =>
      name.includes("/") ? [invalid(at, name, "a subresource follows its parent")] : [],
    ),
  ];
}

export function patternsIn({ route }: VirtualAppSpec): FieldPattern[] {
  const within = (field: string, matches: readonly Match[] = []): FieldPattern[] =>
    matches.flatMap(({ namespaceRegex: pattern }, i) =>
      pattern ? [{ field: `${field}[${i}].namespaceRegex`, pattern }] : [],
    );
  return [
    ...within("spec.route.globalLimits", route?.globalLimits),
    ...(route?.subRules ?? []).flatMap(({ match }, i) => within(`spec.route.subRules[${i}].match`, match)),
  ];
}

function matchProblems(field: string, match: Match): Problem[] {
  const { namespaceSelector, namespaceRegex, objectSelector, resources } = match;
  if ([namespaceSelector, namespaceRegex, objectSelector].filter((part) => part !== undefined).length !== 1)
    return [invalid(field, match, "needs exactly one of namespaceSelector, namespaceRegex and objectSelector")];
  return problemsOf(
    selectorProblems(`${field}.namespaceSelector`, namespaceSelector ?? {}),
    selectorProblems(`${field}.objectSelector`, objectSelector ?? {}),
    objectSelector && !resources?.length && required(`${field}.resources`, "objectSelector needs it"),
    each(`${field}.resources`, resources, resourcesProblems),
  );
}

function configurationProblems({
  controller,
  webhook,
  restConfigOverrides,
}: VirtualAppSpec["configuration"] = {}): Problem[] {
  const at = "spec.configuration";
  const agent = restConfigOverrides?.userAgentOrPrefix ?? "";
  const taken: readonly number[] = Object.values(PROXY_PORTS);
  return problemsOf(
    controller &&
      !isSubdomain(controller.leaderElectionName) &&
      invalid(`${at}.controller.leaderElectionName`, controller.leaderElectionName, "must be the name of an object"),
    webhook &&
      !webhook.certDir.startsWith("/") &&
      invalid(`${at}.webhook.certDir`, webhook.certDir, "must be an absolute path"),
    webhook &&
      (webhook.port < 1 || webhook.port > 65_535 || taken.includes(webhook.port)) &&
      invalid(`${at}.webhook.port`, webhook.port, `must be a port other than the proxy's (${taken.join(", ")})`),
    !/^[ -~]{0,256}$/.test(agent) &&
      invalid(`${at}.restConfigOverrides.userAgentOrPrefix`, agent, "must be up to 256 printable ASCII characters"),
  );
}

function subsetsProblems({ subsets = [], route, configuration }: VirtualAppSpec): Problem[] {
  const unused = new Set(route?.subRules?.map(({ name }) => name));
  const ruleProblems = (at: string, rule: string): Problem[] =>
    unused.delete(rule) ? [] : [invalid(at, rule, "must name a rule of spec.route.subRules that no other entry names")];
  return problemsOf(
    subsets.length > 0 &&
      !configuration?.controller &&
      !configuration?.webhook &&
      required("spec.configuration", "subsets need controller or webhook"),
    duplicates("spec.subsets", subsets, ({ name }) => name),
    each("spec.subsets", subsets, (at, { name, labels, routeRules }) => [
      ...(isSubdomain(name) && isLabelValue(name)
        ? []
        : [invalid(`${at}.name`, name, "must be up to 63 lower-case letters, digits, - and .")]),
      ...(Object.keys(labels).length === 0 ? [required(`${at}.labels`)] : []),
      ...selectorProblems("", { matchLabels: labels }).map(({ message }) => ({ field: `${at}.labels`, message })),
      ...(routeRules.length === 0 ? [required(`${at}.routeRules`)] : []),
      ...each(`${at}.routeRules`, routeRules, ruleProblems),
    ]),
  );
}

export function virtualAppProblems({ metadata: { name }, spec }: VirtualApp, old?: VirtualApp): Problem[] {
  const { globalLimits = [], subRules = [], subsetPublicResources } = spec.route ?? {};
  const count = globalLimits.length + subRules.flatMap(({ match }) => match).length;
  if (count > MOST_MATCHES) return [invalid("spec.route", count, `must have at most ${MOST_MATCHES} matches in all`)];
  return problemsOf(
    !isLabelValue(name) && invalid("metadata.name", name, "must fit in a label: up to 63 characters"),
    nonEmptySelectorProblems("spec.selector", spec.selector),
    old && !jsonEqual(old.spec.selector, spec.selector) && forbidden("spec.selector", "it cannot change"),
    configurationProblems(spec.configuration),
    each("spec.route.globalLimits", globalLimits, matchProblems),
    duplicates("spec.route.subRules", subRules, (rule) => rule.name),
    each("spec.route.subRules", subRules, (at, rule) => [
      ...(rule.name ? [] : [required(`${at}.name`)]),
      ...(rule.match.length === 0 ? [required(`${at}.match`)] : []),
      ...each(`${at}.match`, rule.match, matchProblems),
    ]),
    each("spec.route.subsetPublicResources", subsetPublicResources, resourcesProblems),
    regexProblems(patternsIn(spec), old && patternsIn(old.spec)),
    subsetsProblems(spec),
  );
}

function rulesProblems(field: string, { resourceRules, nonResourceRules }: RequestRules = {}): Problem[] {
  return [
    ...each(`${field}.resourceRules`, resourceRules, (at, rule) =>
      problemsOf(
        (["verbs", "apiGroups", "resources"] as const).flatMap((key) => namesProblems(`${at}.${key}`, rule[key])),
        !(rule.clusterScope || rule.namespaces?.length) &&
          required(`${at}.namespaces`, "with neither this nor clusterScope, the rule matches nothing"),
      ),
    ),
    ...each(`${field}.nonResourceRules`, nonResourceRules, (at, rule) =>
      (["verbs", "nonResourceURLs"] as const).flatMap((key) => namesProblems(`${at}.${key}`, rule[key])),
    ),
  ];
}

function atLeast(least: number, field: string, value: number | undefined): Problem[] {
  return value !== undefined && value < least ? [invalid(field, value, `must be at least ${least}`)] : [];
}

function rateProblems(at: string, { rules, maxInFlight, bucket, exponentialBackoff: slowing }: RatePolicy): Problem[] {
  const base = slowing?.baseDelayInMillisecond;
  return [
    ...rulesProblems(`${at}.rules`, rules),
    ...atLeast(1, `${at}.maxInFlight`, maxInFlight),
    ...atLeast(1, `${at}.bucket.qps`, bucket?.qps),
    ...atLeast(1, `${at}.bucket.burst`, bucket?.burst),
    ...atLeast(1, `${at}.exponentialBackoff.baseDelayInMillisecond`, base),
    ...atLeast(base ?? 0, `${at}.exponentialBackoff.maxDelayInMillisecond`, slowing?.maxDelayInMillisecond),
    ...ifNegative(`${at}.exponentialBackoff.continuouslyFailureTimes`, slowing?.continuouslyFailureTimes),
  ];
}

export function trafficPolicyProblems({
  targetVirtualApps,
  circuitBreaking,
  rateLimiting,
}: TrafficPolicySpec): Problem[] {
  return problemsOf(
    targetVirtualApps.length === 0 && required("spec.targetVirtualApps"),
    each("spec.targetVirtualApps", targetVirtualApps, (at, { name, specificSubsets }) => [
      ...(name ? [] : [required(`${at}.name`)]),
      ...(specificSubsets?.length ? namesProblems(`${at}.specificSubsets`, specificSubsets) : []),
    ]),
    rulesProblems("spec.circuitBreaking.apiServer", circuitBreaking?.apiServer),
    each("spec.circuitBreaking.webhook.admissionRules", circuitBreaking?.webhook?.admissionRules, (at, rule) => [
      ...(["operations", "apiGroups", "apiVersions", "resources"] as const).flatMap((key) =>
        rule[key]?.length ? [] : [required(`${at}.${key}`)],
      ),
      ...each(`${at}.operations`, rule.operations, (field, operation) =>
        unlessOneOf(field, operation, ["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]),
      ),
      ...unlessOneOf(`${at}.scope`, rule.scope, ["Cluster", "Namespaced", "*"]),
    ]),
    each("spec.rateLimiting.ratePolicies", rateLimiting?.ratePolicies, rateProblems),
  );
}
