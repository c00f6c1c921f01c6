import { withSpecDefaults } from "#api/cloneset/defaults";
import { reconcileMirrors } from "#api/cloneset/mirrored";
import type { CloneSet } from "#api/cloneset/schema";
import { deadlineProblems, preDownloadProblems, ROLLING, specProblems, specWarnings } from "#api/cloneset/validate";
import { ifGateOff } from "#api/gates";
import { isList, jsonEqual } from "#kube/json";
import { isControlledBy, isSubdomain, isTerminating, type KubeObject } from "#kube/objects";
import { invalid, newProblems, type Problem, problemsOf, required } from "#kube/problem";
import { PODS } from "#kube/resource";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { askFor } from "#runtime/view";
import { resizeObstacle } from "#workload/in-place/update";
import { LONGEST_OBJECT_NAME, nameLengthProblems } from "#workload/pod/names";
import { checkTemplate, defaultTemplates, longRunningProblems, unlessInPlace } from "#workload/templates/admission";
import { claimTemplateProblems } from "#workload/templates/claim-templates";

const MOST_PODS_CHECKED = 100;
/** A pod's name is the set's, a dash and five characters. */
const LONGEST_NAME = LONGEST_OBJECT_NAME - 6;

function defaults({ object, old, version }: ObjectChange<CloneSet>, { gates }: Context): CloneSet {
  // Conversion has already read v1alpha1's label and annotations into the fields.
  const set = version === "v1alpha1" ? object : reconcileMirrors(object, old);
  const spec = withSpecDefaults(set.spec);
  const { updateStrategy } = spec;
  // v1alpha1 has no `rollingUpdate` block to omit. Under OnDelete, add the partition that v1beta1 requires in it.
  const rolling = version === "v1alpha1" && updateStrategy?.rollingUpdate;
  const partitioned = rolling && {
    ...updateStrategy,
    rollingUpdate: { ...rolling, partition: rolling.partition ?? 0 },
  };
  const templates = defaultTemplates(spec, old?.spec, gates);
  return { ...set, spec: { ...spec, updateStrategy: partitioned || updateStrategy, ...templates } };
}

function templateFindings({ object: { metadata, spec }, old }: ObjectChange<CloneSet>, { view }: Context): Findings {
  const { template, volumeClaimTemplates: claims } = spec;
  if (old && jsonEqual([template, claims], [old.spec.template, old.spec.volumeClaimTemplates])) return { problems: [] };
  const unnamed = claimTemplateProblems("spec.volumeClaimTemplates", claims);
  if (unnamed.length > 0) return { problems: unnamed };
  return checkTemplate(view, { namespace: metadata.namespace, field: "spec.template", template, claims });
}

function inPlaceOnlyProblems({ object: { spec }, old }: ObjectChange<CloneSet>, context: Context): Problem[] {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  if (!old?.spec.template.spec?.containers || type === "OnDelete" || rollingUpdate?.podUpdatePolicy !== "InPlaceOnly")
    return [];
  return unlessInPlace(old.spec.template, spec.template, resizeObstacle(context), context.server);
}

function podsToDeleteProblems({ object, old }: ObjectChange<CloneSet>, { view }: Context): Problem[] {
  const before = new Set(old?.spec.scaleStrategy?.podsToDelete);
  const added = (object.spec.scaleStrategy?.podsToDelete ?? []).filter((name) => !before.has(name));
  const asked = added.filter(isSubdomain).slice(0, MOST_PODS_CHECKED);
  const replies = askFor(
    view,
    PODS,
    asked.map((name) => ({ namespace: object.metadata.namespace, name })),
  );
  const field = "spec.scaleStrategy.podsToDelete";
  return [
    ...added.filter((name) => !isSubdomain(name)).map((name) => invalid(field, name, "not the name of a pod")),
    ...replies.flatMap(({ code, body }, i) => {
      if (code !== 200) return code === 404 ? [invalid(field, asked[i], "there is no such pod")] : [];
      if (isTerminating(body as KubeObject)) return [invalid(field, asked[i], "the pod is already terminating")];
      return isControlledBy(body as KubeObject, object)
        ? []
        : [invalid(field, asked[i], "the pod does not belong to this CloneSet")];
    }),
  ];
}

function gateWarnings({ spec }: CloneSet, { gates }: Context): Problem[] {
  const settings = spec.updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy ?? {};
  const asked = Object.entries(settings).find(
    ([key, value]) => key.startsWith("imagePreDownload") && value !== undefined,
  );
  const field = `${ROLLING}.inPlaceUpdateStrategy.${asked?.[0]}`;
  return ifGateOff(field, asked, "PreDownloadImageForInPlaceUpdate", gates);
}

/** A claim's name is its template's, a dash and its pod's. */
function claimNameProblems({ metadata: { name }, spec: { volumeClaimTemplates: claims } }: CloneSet): Problem[] {
  if (name.length > LONGEST_NAME || !isList(claims)) return [];
  const why = `with the set's name it may have at most ${LONGEST_NAME - 1} characters, to fit in the names of claims`;
  return claims.flatMap((claim, i) => {
    const own = claim?.metadata?.name;
    return typeof own === "string" && own.length + name.length >= LONGEST_NAME
      ? [invalid(`spec.volumeClaimTemplates[${i}].metadata.name`, own, why)]
      : [];
  });
}

/** Rules on the object alone. OpenKruise applies some to one version only; in the other they are warnings. */
function ownFindings({ spec }: CloneSet, old: CloneSet | undefined, version: string): Required<Findings> {
  const rolling = spec.updateStrategy?.rollingUpdate;
  const betaOnly = problemsOf(
    preDownloadProblems(spec),
    rolling && rolling.partition === undefined && required(`${ROLLING}.partition`),
  );
  const [strict, lenient] =
    version === "v1alpha1" ? [deadlineProblems(spec), betaOnly] : [betaOnly, deadlineProblems(spec)];
  return {
    problems: [...specProblems(spec, old?.spec), ...longRunningProblems(spec), ...strict],
    warnings: [...lenient, ...specWarnings(spec)],
  };
}

function validate(change: ObjectChange<CloneSet>, context: Context): Findings {
  const { object, old, version } = change;
  const own = (set: CloneSet, before?: CloneSet): readonly Problem[] => ownFindings(set, before, version).problems;
  const template = templateFindings(change, context);
  const alphaOnly = [
    ...(template.problems.length > 0 ? [] : inPlaceOnlyProblems(change, context)),
    ...podsToDeleteProblems(change, context),
  ];
  const problems = [
    ...(old ? [] : nameLengthProblems(object.metadata.name, LONGEST_NAME, "to fit in the names of its pods")),
    ...newProblems(claimNameProblems, object, old),
    ...newProblems(own, object, old),
    ...template.problems,
  ];
  const warnings = [
    ...ownFindings(object, old, version).warnings,
    ...(template.warnings ?? []),
    ...gateWarnings(object, context),
  ];
  return version === "v1alpha1"
    ? { problems: [...problems, ...alphaOnly], warnings }
    : { problems, warnings: [...warnings, ...alphaOnly] };
}

export const cloneSetRules: KindRules<CloneSet> = { defaults, validate };
