/** Admission of subsets' node terms, tolerations and patches. The API server judges them, as parts of a pod. */
import { jsonEqual, sortedJson } from "#kube/json";
import type { PodTemplate } from "#kube/objects";
import { describeProblem, type Problem } from "#kube/problem";
import type { View } from "#runtime/view";
import { checkTemplate, type TemplateCheck } from "../templates/admission.ts";
import { BadPatch, strategicMerge } from "../templates/strategic-merge.ts";
import { isEmptyTerm, type Placement } from "./placement.ts";

/** Each costs a request, and admission has ten seconds. */
const MOST_PATCHES_CHECKED = 50;
const AFFINITY = ".spec.affinity.nodeAffinity";
const ANY_POD: PodTemplate = { metadata: {}, spec: { containers: [{ name: "app", image: "app" }] } };

export interface PlacementAt extends Placement {
  /** The subset's path in its object. */
  readonly field: string;
}

/** One dry run, of a pod that has the terms and tolerations of all the subsets. */
export function termProblems(
  view: View,
  namespace: string | undefined,
  subsets: readonly PlacementAt[],
  names: { readonly required: string; readonly preferred?: string },
): Problem[] {
  const required = subsets.flatMap(({ field, required: item }) =>
    item && !isEmptyTerm(item) ? [{ item, field: `${field}.${names.required}` }] : [],
  );
  const preferred = subsets.flatMap(({ field, preferred: items = [] }) =>
    items.map((item, i) => ({ item, field: `${field}.${names.preferred}[${i}]` })),
  );
  const tolerations = subsets.flatMap(({ field, tolerations: items = [] }) =>
    items.map((item, i) => ({ item, field: `${field}.tolerations[${i}]` })),
  );
  if (required.length + preferred.length + tolerations.length === 0) return [];
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution:
      required.length > 0 ? { nodeSelectorTerms: required.map(({ item }) => item) } : undefined,
    preferredDuringSchedulingIgnoredDuringExecution: preferred.map(({ item }) => item),
  };
  const spec = { ...ANY_POD.spec, affinity: { nodeAffinity }, tolerations: tolerations.map(({ item }) => item) };
  const origins = new Map<string, readonly { readonly field: string }[]>([
    [`${AFFINITY}.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms`, required],
    [`${AFFINITY}.preferredDuringSchedulingIgnoredDuringExecution`, preferred],
    [".spec.tolerations", tolerations],
  ]);
  return checkTemplate(view, { namespace, field: "", template: { spec } }).problems.map(({ field, message }) => {
    const [, list = "", index, rest] = /^([^[]*)\[(\d+)\](.*)$/.exec(field) ?? [];
    const origin = origins.get(list)?.[Number(index)];
    return { field: origin ? `${origin.field}${rest}` : (subsets[0]?.field ?? "spec"), message };
  });
}

/** What is wrong with a pod template once each patch is applied. With no template, only whether they can be applied. */
export function patchProblems(
  view: View,
  subsets: readonly PlacementAt[],
  base: Omit<TemplateCheck, "field"> | undefined,
): Problem[] {
  const checked = new Set<string>();
  return subsets.flatMap(({ field: subset, patch }): Problem[] => {
    const field = `${subset}.patch`;
    if (!patch) return [];
    try {
      const template = strategicMerge(base?.template ?? ANY_POD, patch);
      const text = sortedJson(patch);
      if (!base || jsonEqual(template, base.template) || checked.has(text) || checked.size >= MOST_PATCHES_CHECKED)
        return [];
      checked.add(text);
      // Indexes in the merged template are not those of the patch.
      return checkTemplate(view, { ...base, field: "", template }).problems.map((problem) => ({
        field,
        message: `Invalid value: it gives an invalid pod: ${describeProblem(problem).replace(/^[.:] ?/, "")}`,
      }));
    } catch (error) {
      if (!(error instanceof BadPatch)) throw error;
      return [{ field, message: `Invalid value: ${error.message}` }];
    }
  });
}
