import { matches } from "#kube/selector";

function requirement(term) {
  const [, absent, key, operator, list, value] = /^(!?)([^\s=!]+)(?: (in|notin) \((.*)\)|(?:!=|==?)(.*))?$/.exec(term);
  if (operator) return { key, operator: operator === "in" ? "In" : "NotIn", values: list.split(",") };
  if (value === undefined) return { key, operator: absent ? "DoesNotExist" : "Exists" };
  return { key, operator: term.includes("!=") ? "NotIn" : "In", values: [value] };
}

/** Whether an object belongs to a list or watch. */
export function selection(namespace, { labelSelector = "", fieldSelector = "" } = {}) {
  const labels = { matchExpressions: (labelSelector.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).map(requirement) };
  const fields = fieldSelector
    .split(",")
    .filter(Boolean)
    .map((term) => /^(.*?)(!?)==?(.*)$/.exec(term));
  return (object) =>
    object !== undefined &&
    (!namespace || object.metadata.namespace === namespace) &&
    matches(labels, object.metadata.labels) &&
    fields.every(
      ([, path, not, value]) => ((path.split(".").reduce((at, key) => at?.[key], object) ?? "") === value) !== !!not,
    );
}
