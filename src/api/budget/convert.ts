/** v1alpha1 has annotations where v1beta1 has three more fields. */
import { parseInt32 } from "#kube/int-or-percent";
import { jsonEqual, parseUserJson } from "#kube/json";
import { withEntries } from "#kube/objects";
import { ANNOTATION } from "../keys.ts";
import { shapeProblems } from "../schema-check.ts";
import { type Budget, type BudgetSpec, specSchema } from "./schema.ts";

const { protectOperations: OPERATIONS, protectTotalReplicas: TOTAL, ignoredPodSelector: IGNORED } = ANNOTATION;

export function parseOperations(text: string | undefined): string[] | undefined {
  const names = (text ?? "")
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);
  return names.length > 0 ? names : undefined;
}

function parseIgnored(text: string | undefined): BudgetSpec["ignoredPodSelector"] {
  const value = parseUserJson(text);
  const fits = shapeProblems(specSchema.properties.ignoredPodSelector, value, "").length === 0;
  return fits ? (value as BudgetSpec["ignoredPodSelector"]) : undefined;
}

export function fromV1alpha1(alpha: Budget): Budget {
  if (!alpha.spec) return alpha;
  const { annotations = {} } = alpha.metadata;
  const spec = {
    ...alpha.spec,
    protectOperations: parseOperations(annotations[OPERATIONS]),
    protectTotalReplicas: parseInt32(annotations[TOTAL]),
    ignoredPodSelector: parseIgnored(annotations[IGNORED]),
  };
  // An annotation that cannot be read stays, so that validation can name it.
  const shown = annotations[ANNOTATION.shownFromFields]?.split(",") ?? [];
  const dropped = [
    ANNOTATION.shownFromFields,
    ...(spec.ignoredPodSelector ? [IGNORED] : []),
    ...(spec.protectOperations && shown.includes(OPERATIONS) ? [OPERATIONS] : []),
    ...(spec.protectTotalReplicas !== undefined && shown.includes(TOTAL) ? [TOTAL] : []),
  ];
  const kept = withEntries(annotations, Object.fromEntries(dropped.map((key) => [key, undefined])));
  return { ...alpha, metadata: { ...alpha.metadata, annotations: kept }, spec };
}

export function toV1alpha1(stored: Budget): Budget {
  if (!stored.spec) return stored;
  const { protectOperations = [], protectTotalReplicas, ignoredPodSelector, ...spec } = stored.spec;
  const { annotations = {} } = stored.metadata;
  const agrees =
    protectOperations.length === 0 || jsonEqual(parseOperations(annotations[OPERATIONS]), protectOperations);
  const texts = {
    [OPERATIONS]: agrees ? annotations[OPERATIONS] : protectOperations.join(","),
    [TOTAL]: protectTotalReplicas?.toString(),
  };
  const added = [OPERATIONS, TOTAL].filter((key) => texts[key] !== undefined && annotations[key] === undefined);
  const shown = withEntries(annotations, {
    ...texts,
    [IGNORED]: ignoredPodSelector && JSON.stringify(ignoredPodSelector),
    [ANNOTATION.shownFromFields]: added.join(",") || undefined,
  });
  return { ...stored, metadata: { ...stored.metadata, annotations: shown }, spec };
}

export function v1alpha1Path(stored: string): string {
  return stored
    .replace(/^spec\.protectOperations.*/, `metadata.annotations[${OPERATIONS}]`)
    .replace(/^spec\.protectTotalReplicas/, `metadata.annotations[${TOTAL}]`)
    .replace(/^spec\.ignoredPodSelector/, `metadata.annotations[${IGNORED}]`);
}
