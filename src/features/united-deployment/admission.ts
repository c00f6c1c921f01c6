import { LABEL } from "#api/keys";
import { withClaimDefaults } from "#api/template-defaults";
import type { Subset, UnitedDeployment, UnitedSpec } from "#api/united-deployment/schema";
import { adaptiveOf, subsetsOf, withSpecDefaults } from "#api/united-deployment/settings";
import { ADAPTIVE, immutableProblems, PARTITIONS, SUBSETS, specProblems } from "#api/united-deployment/validate";
import { scaled } from "#kube/int-or-percent";
import { isObject, jsonEqual } from "#kube/json";
import { forbidden, invalid, newProblems, noEffect, type Problem, problemsOf, required } from "#kube/problem";
import { apiVersionOf, pathOf } from "#kube/resource";
import { matches } from "#kube/selector";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { askOne, type View } from "#runtime/view";
import { type PlacementAt, patchProblems, termProblems } from "#workload/placement/admission";
import { nameLengthProblems } from "#workload/pod/names";
import { defaultTemplate, dryRunRefusal } from "#workload/templates/admission";
import { specMeaning } from "./history.ts";
import { placementOf, type Rendered, render } from "./render.ts";
import { CLONESET, SUBSET_KINDS, type SubsetTemplate, subsetTemplateOf, takesPartition } from "./workload-kinds.ts";

/** A revision's name is this one's, a dash and up to ten characters, and must fit in a label value. */
const LONGEST_NAME = 52;

const fieldOf = ({ subsetKind }: SubsetTemplate): string => `spec.template.${subsetKind.key}`;

function defaults({ object, old }: ObjectChange<UnitedDeployment>, { gates }: Context): UnitedDeployment {
  const spec = withSpecDefaults(object.spec);
  const [written, before] = [spec.template?.statefulSetTemplate, old?.spec.template?.statefulSetTemplate];
  if (!isObject(written?.spec.template) || gates.TemplateNoDefaults || jsonEqual(written, before))
    return { ...object, spec };
  const { template, volumeClaimTemplates: claims } = written.spec;
  const defaulted = {
    template: defaultTemplate(template, before?.spec.template, gates),
    volumeClaimTemplates: Array.isArray(claims) ? withClaimDefaults(claims) : claims,
  };
  const statefulSetTemplate = { ...written, spec: { ...written.spec, ...defaulted } };
  return { ...object, spec: { ...spec, template: { ...spec.template, statefulSetTemplate } } };
}

function sample(
  united: UnitedDeployment,
  subsetTemplate: SubsetTemplate,
  subset: Subset = { name: "check" },
): Rendered {
  return render(united, subsetTemplate, { subset, revision: "check", replicas: 1, partition: 0 });
}

function ownTemplateProblems({ spec: { selector } }: UnitedDeployment, subsetTemplate: SubsetTemplate): Problem[] {
  const { subsetKind, template } = subsetTemplate;
  const { template: pod, replicas, updateStrategy } = template.spec;
  const field = fieldOf(subsetTemplate);
  if (!isObject(pod?.spec)) return [required(`${field}.spec.template.spec`)];
  const labelled = { [`${field}.metadata`]: template.metadata, [`${field}.spec.template.metadata`]: pod.metadata };
  const partitioned = updateStrategy?.type === "RollingUpdate" && updateStrategy.rollingUpdate?.partition;
  return problemsOf(
    Object.entries(labelled)
      .filter(([, each]) => !matches(selector, each?.labels))
      .map(([at, each]) => invalid(`${at}.labels`, each?.labels, "`selector` does not match template `labels`")),
    subsetKind !== CLONESET &&
      typeof replicas === "number" &&
      forbidden(`${field}.spec.replicas`, `the subsets' sizes come from spec.replicas and ${SUBSETS}`),
    subsetKind.mutable &&
      typeof partitioned === "number" &&
      forbidden(`${field}.spec.updateStrategy.rollingUpdate.partition`, `set it in ${PARTITIONS}`),
  );
}

function fixedFieldProblems(subsetTemplate: SubsetTemplate, before: SubsetTemplate | undefined): Problem[] {
  const { mutable, title } = subsetTemplate.subsetKind;
  if (!mutable || before?.subsetKind !== subsetTemplate.subsetKind) return [];
  const [now, old] = [specMeaning(subsetTemplate.template), specMeaning(before.template)];
  return Object.keys({ ...old, ...now })
    .filter((key) => !mutable.includes(key) && !jsonEqual(now[key], old[key]))
    .map((key) =>
      forbidden(`${fieldOf(subsetTemplate)}.spec.${key}`, `a ${title} may change only ${mutable.join(", ")}`),
    );
}

/** The workload's own validation judges the template, through a dry run. */
function workloadFindings(view: View, united: UnitedDeployment, subsetTemplate: SubsetTemplate): Findings {
  const { resource } = subsetTemplate.subsetKind.source;
  const { metadata, spec } = sample(united, subsetTemplate);
  const field = fieldOf(subsetTemplate);
  const identity = { apiVersion: apiVersionOf(resource), kind: resource.kind };
  const response = askOne(view, {
    method: "POST",
    path: pathOf(resource, { namespace: united.metadata.namespace }),
    query: { dryRun: "All" },
    body: { ...identity, metadata: { ...metadata, generateName: "trimtab-check-" }, spec },
  });
  const warnings = (response.warnings ?? []).map((message) => ({ field, message }));
  return response.code < 300
    ? { problems: [], warnings }
    : dryRunRefusal(response, field, (path) => `${field}.${path}`);
}

function relabelProblems(
  united: UnitedDeployment,
  subsetTemplate: SubsetTemplate,
  subset: Subset,
  i: number,
): Problem[] {
  const { spec } = sample(united, subsetTemplate, subset);
  const labels = spec.template.metadata?.labels;
  return matches(spec.selector, labels) && labels?.[LABEL.unitedRevision] === "check"
    ? []
    : [forbidden(`${SUBSETS}[${i}].patch`, "it may not change the labels by which the subset's pods are found")];
}

function subsetProblems(
  view: View,
  { object, old }: ObjectChange<UnitedDeployment>,
  subsetTemplate: SubsetTemplate,
): Problem[] {
  const { namespace } = object.metadata;
  const subsets = subsetsOf(object.spec);
  const before = old ? subsetsOf(old.spec).map(placementOf) : [];
  const isNew = (subset: Subset): boolean => !before.some((each) => jsonEqual(each, placementOf(subset)));
  const placements = (wanted: (subset: Subset) => boolean): PlacementAt[] =>
    subsets.flatMap((subset, i) => (wanted(subset) ? [{ ...placementOf(subset), field: `${SUBSETS}[${i}]` }] : []));
  // A patch that was fine may not fit a new template.
  const repatched = jsonEqual(object.spec.template, old?.spec.template) ? isNew : () => true;
  const { template, volumeClaimTemplates: claims } = subsetTemplate.template.spec;
  const problems = [
    ...termProblems(view, namespace, placements(isNew), { required: "nodeSelectorTerm" }),
    ...patchProblems(view, placements(repatched), { namespace, template, claims }),
  ];
  if (problems.length > 0) return problems;
  return subsets.flatMap((subset, i) =>
    subset.patch && repatched(subset) ? relabelProblems(object, subsetTemplate, subset, i) : [],
  );
}

/** What `render` sets for each subset, whatever the template says. */
function overridden({ selector }: UnitedSpec, subsetTemplate: SubsetTemplate): Problem[] {
  const { replicas, selector: own, updateStrategy } = subsetTemplate.template.spec;
  const field = `${fieldOf(subsetTemplate)}.spec`;
  const partition = takesPartition(subsetTemplate) && scaled(updateStrategy?.rollingUpdate?.partition, 100, "up");
  return [
    ...noEffect(`${field}.replicas`, typeof replicas === "number", "the subsets' sizes come from spec.replicas"),
    ...noEffect(`${field}.selector`, own && !jsonEqual(own, selector), "the workloads get spec.selector"),
    ...noEffect(`${field}.updateStrategy.rollingUpdate.partition`, partition, `only ${PARTITIONS} holds pods back`),
  ];
}

function idleSettings({ spec }: UnitedDeployment, subsetTemplate: SubsetTemplate): Problem[] {
  const partitioned = Object.values(spec.updateStrategy?.manualUpdate?.partitions ?? {}).some(Boolean);
  return problemsOf(
    subsetsOf(spec).length === 0 && { field: SUBSETS, message: "with no subset, no pod will run" },
    noEffect(ADAPTIVE, spec.topology?.scheduleStrategy?.adaptive && !adaptiveOf(spec), "the type is not Adaptive"),
    noEffect(PARTITIONS, partitioned && !takesPartition(subsetTemplate), "Deployments and OnDelete take no partition"),
    overridden(spec, subsetTemplate),
  );
}

function validate(change: ObjectChange<UnitedDeployment>, { view }: Context): Findings {
  const { object, old } = change;
  const subsetTemplate = subsetTemplateOf(object.spec.template);
  if (!subsetTemplate)
    return { problems: [required("spec.template", `exactly one of ${SUBSET_KINDS.map(({ key }) => key).join(", ")}`)] };
  const changed = !jsonEqual(object.spec.template, old?.spec.template);
  const tooLong = nameLengthProblems(object.metadata.name, LONGEST_NAME, "to fit in a revision's label");
  const own = [
    ...(old ? [] : tooLong),
    ...newProblems(specProblems, object.spec, old?.spec),
    ...(old ? immutableProblems(object.spec, old.spec) : []),
    ...(changed ? ownTemplateProblems(object, subsetTemplate) : []),
  ];
  if (own.length > 0) return { problems: own };
  const { problems, warnings = [] } = changed ? workloadFindings(view, object, subsetTemplate) : { problems: [] };
  if (problems.length > 0) return { problems };
  return {
    problems: [
      ...fixedFieldProblems(subsetTemplate, subsetTemplateOf(old?.spec.template)),
      ...subsetProblems(view, change, subsetTemplate),
    ],
    warnings: [...(changed ? tooLong : []), ...warnings, ...idleSettings(object, subsetTemplate)],
  };
}

export const unitedRules: KindRules<UnitedDeployment> = { defaults, validate };
