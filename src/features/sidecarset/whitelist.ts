/** An administrator's limit on the annotations that sets may patch. With none configured, all are allowed. */
import { labelSelector, type TypeOf } from "#api/fields";
import { list, object, optional, text } from "#api/schema";
import { shapeProblems } from "#api/schema-check";
import type { SidecarSet } from "#api/sidecarset/schema";
import { patchesIn } from "#api/sidecarset/validate";
import { messageOf } from "#kube/errors";
import { describeProblem, forbidden, type Problem } from "#kube/problem";
import { compileRegex } from "#kube/regex";
import { CONFIG_MAPS } from "#kube/resource";
import { matches, selectorProblems } from "#kube/selector";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { CONFIGURATION } from "#workload/owners/custom-kinds";

const KEY = "SidecarSet_PatchPodMetadata_WhiteList";

const RULE = object("", {
  selector: optional(labelSelector("")),
  allowedAnnotationKeyExprs: optional(list("", text())),
});
const SHAPE = object("", { rules: optional(list("", RULE)) });

/** The expressions that count for a set. Throws if the whitelist is malformed. */
function allowedFor({ metadata }: SidecarSet, written: string): ((key: string) => boolean)[] {
  const value: unknown = JSON.parse(written, (_, item: unknown) => item ?? undefined);
  const malformed = shapeProblems(SHAPE, value, "");
  const { rules = [] } = malformed.length > 0 ? {} : (value as TypeOf<typeof SHAPE>);
  const [problem] = [...malformed, ...rules.flatMap(({ selector = {} }) => selectorProblems("selector", selector))];
  if (problem) throw new Error(describeProblem(problem));
  return rules
    .filter(({ selector = {} }) => matches(selector, metadata.labels))
    .flatMap(({ allowedAnnotationKeyExprs = [] }) => allowedAnnotationKeyExprs.map(compileRegex));
}

export function whitelistProblems(set: SidecarSet, { view, namespace, gates }: Context): Problem[] {
  const patches = patchesIn(set.spec);
  const written = patches.length > 0 && readLive(view, CONFIG_MAPS, { namespace, name: CONFIGURATION })?.data?.[KEY];
  if (!written) return [];
  const where = `${KEY} in ConfigMap ${namespace}/${CONFIGURATION}`;
  try {
    const allowed = allowedFor(set, written);
    if (allowed.length === 0 && gates.SidecarSetPatchPodMetadataDefaultsAllowed) return [];
    return patches
      .filter(({ key }) => !allowed.some((test) => test(key)))
      .map(({ field, key }) => forbidden(field, `"${key}" is not allowed by ${where}`));
  } catch (error) {
    return [forbidden("spec.patchPodMetadata", `${where} is malformed: ${messageOf(error)}`)];
  }
}
