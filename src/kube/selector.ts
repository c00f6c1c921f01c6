import { compareText } from "./json.ts";
import { groupBy } from "./lists.ts";
import { entry, isLabelKey, isLabelValue, type LabelSelector, type StringMap } from "./objects.ts";
import { invalid, type Problem, problemsOf, required, unlessOneOf } from "./problem.ts";

export type Requirement = NonNullable<LabelSelector["matchExpressions"]>[number];

const LONG_LIST = 32;
const sets = new WeakMap<readonly string[], ReadonlySet<string>>();

/** A long list is searched for every pod, so it is indexed once. */
function includes(values: readonly string[], value: string): boolean {
  if (values.length < LONG_LIST) return values.includes(value);
  const set = sets.get(values) ?? new Set(values);
  sets.set(values, set);
  return set.has(value);
}

function meets({ key, operator, values = [] }: Requirement, labels: StringMap | undefined): boolean {
  const value = entry(labels, key);
  if (operator === "In") return value !== undefined && includes(values, value);
  if (operator === "NotIn") return value === undefined || !includes(values, value);
  if (operator === "Exists") return value !== undefined;
  return operator === "DoesNotExist" && value === undefined;
}

/** As in Kubernetes, an empty selector matches everything and an absent one nothing. */
export function matches(selector: LabelSelector | undefined, labels: StringMap | undefined): boolean {
  if (!selector) return false;
  for (const key in selector.matchLabels) if (labels?.[key] !== selector.matchLabels[key]) return false;
  return selector.matchExpressions?.every((requirement) => meets(requirement, labels)) ?? true;
}

/** The same selector with its `matchLabels` as expressions. */
export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  const exact = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...exact, ...matchExpressions];
}

export function isEmptySelector(selector: LabelSelector): boolean {
  return Object.keys(selector.matchLabels ?? {}).length === 0 && !selector.matchExpressions?.length;
}

function requirementText({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  return `${key} ${operator.toLowerCase()} (${values.toSorted(compareText).join(",")})`;
}

/** The query form, sorted by key. It has no escapes, so an invalid selector throws instead of changing its meaning. */
export function selectorText(selector: LabelSelector): string {
  const [problem] = selectorProblems("selector", selector);
  if (problem) throw new Error(`${problem.field}: ${problem.message}`);
  return [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => ({ key, text: `${key}=${value}` })),
    ...(selector.matchExpressions ?? []).map((term) => ({ key: term.key, text: requirementText(term) })),
  ]
    .sort((a, b) => compareText(a.key, b.key))
    .map(({ text }) => text)
    .join(",");
}

function parseRequirement(text: string): Requirement {
  const [, negated, key = "", sign, value = "", word, list = ""] =
    /^(!?)\s*([^\s=!(),]+)\s*(?:(==?|!=)\s*(\S*)|\s(in|notin)\s*\((.*)\))?$/.exec(text.trim()) ?? [];
  if (sign) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
  if (word)
    return { key, operator: word === "in" ? "In" : "NotIn", values: list.split(",").map((item) => item.trim()) };
  return { key, operator: negated ? "DoesNotExist" : "Exists" };
}

/** The reverse of `selectorText`, or undefined for text that is not a selector. */
export function parseSelector(text: string): LabelSelector | undefined {
  const selector = { matchExpressions: (text.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map(parseRequirement) };
  return nonEmptySelectorProblems("", selector).length === 0 ? selector : undefined;
}

function labelProblems(field: string, key: string, values: readonly string[]): Problem[] {
  return problemsOf(
    !isLabelKey(key) && invalid(field, key, "not a valid label key"),
    values.filter((value) => !isLabelValue(value)).map((value) => invalid(field, value, "not a valid label value")),
  );
}

function requirementProblems(field: string, { key, operator, values = [] }: Requirement): Problem[] {
  const takesValues = operator === "In" || operator === "NotIn";
  const unknown = unlessOneOf(`${field}.operator`, operator, ["In", "NotIn", "Exists", "DoesNotExist"]);
  if (unknown.length > 0) return unknown;
  if (takesValues && values.length === 0) return [required(`${field}.values`, `${operator} needs at least one value`)];
  if (!takesValues && values.length > 0) return [invalid(`${field}.values`, values, `${operator} takes no values`)];
  return labelProblems(field, key, values);
}

export function selectorProblems(field: string, selector: LabelSelector): Problem[] {
  return [
    ...Object.entries(selector.matchLabels ?? {}).flatMap(([key, value]) =>
      labelProblems(`${field}.matchLabels`, key, [value]),
    ),
    ...(selector.matchExpressions ?? []).flatMap((term, i) =>
      requirementProblems(`${field}.matchExpressions[${i}]`, term),
    ),
  ];
}

/** For selectors that must pick something in particular. */
export function nonEmptySelectorProblems(field: string, selector: LabelSelector | undefined): Problem[] {
  if (!selector) return [required(field)];
  return isEmptySelector(selector)
    ? [invalid(field, selector, "must not be empty")]
    : selectorProblems(field, selector);
}

/** Whether one label can meet all of these requirements on it. */
function canMeet(requirements: readonly Requirement[]): boolean {
  const having = (wanted: string): Requirement[] => requirements.filter(({ operator }) => operator === wanted);
  const [allowing, banning, present, absent] = [
    having("In"),
    having("NotIn"),
    having("Exists"),
    having("DoesNotExist"),
  ];
  if (allowing.length + banning.length + present.length + absent.length < requirements.length) return false;
  if (absent.length > 0) return allowing.length + present.length === 0;
  const banned = new Set(banning.flatMap(({ values = [] }) => values));
  const allowed = allowing.reduce<readonly string[] | undefined>(
    (left, { values = [] }) => left?.filter((value) => includes(values, value)) ?? [...new Set(values)],
    undefined,
  );
  return allowed?.some((value) => !banned.has(value)) ?? true;
}

/** Whether some set of labels would match both. */
export function selectorsOverlap(a: LabelSelector, b: LabelSelector): boolean {
  return groupBy([...requirementsOf(a), ...requirementsOf(b)], ({ key }) => key).every(([, onKey]) => canMeet(onKey));
}
