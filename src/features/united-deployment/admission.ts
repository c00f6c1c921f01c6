import { LABEL } from "../../api/keys.ts";
import { noEffect } from "../../api/no-effect.ts";
import { withClaimDefaults } from "../../api/template-defaults.ts";
import type { Subset, UnitedDeployment, UnitedSpec } from "../../api/united-deployment/schema.ts";
import { adaptiveOf, subsetsOf, withSpecDefaults } from "../../api/united-deployment/settings.ts";
import {
  ADAPTIVE,
  immutableProblems,
  PARTITIONS,
  SUBSETS,
  specProblems,
} from "../../api/united-deployment/validate.ts";
import { scaled } from "../../kube/int-or-percent.ts";
import { isObject, jsonEqual } from "../../kube/json.ts";
import { forbidden, invalid, newProblems, type Problem, required } from "../../kube/problem.ts";
import { apiVersionOf, pathOf } from "../../kube/resource.ts";
import { matches } from "../../kube/selector.ts";
import type { Change, Findings, KindRules } from "../../runtime/admission.ts";
import type { Context } from "../../runtime/feature.ts";
import { askOne, type View } from "../../runtime/view.ts";
import { type PlacementAt, patchProblems, termProblems } from "../../workload/placement-admission.ts";
import { defaultTemplate, dryRunRefusal } from "../../workload/template-admission.ts";
import { type Blueprint, blueprintOf, CLONESET, FLAVOURS, takesPartition } from "./flavours.ts";
import { specMeaning } from "./history.ts";
import { placementOf, type Rendered, render } from "./render.ts";

/** A revision's name is this one's, a dash and up to ten characters, and must fit in a label value. */
const LONGEST_NAME = 52;

const fieldOf = ({ flavour }: Blueprint): string => `spec.template.${flavour.key}`;

function defaults({ object, old }: Change<UnitedDeployment>, { gates }: Context): UnitedDeployment {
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

function sample(united: UnitedDeployment, blueprint: Blueprint, subset: Subset = { name: "check" }): Rendered {
  return render(united, blueprint, { subset, revision: "check", replicas: 1, partition: 0 });
}

function ownTemplateProblems({ metadata, spec: { selector } }: UnitedDeployment, blueprint: Blueprint): Problem[] {
  const { flavour, template } = blueprint;
  const { template: pod, replicas, updateStrategy } = template.spec;
  const field = fieldOf(blueprint);
  if (!isObject(pod?.spec)) return [required(`${field}.spec.template.spec`)];
  const labelled = { [`${field}.metadata`]: template.metadata, [`${field}.spec.template.metadata`]: pod.metadata };
  const partitioned = updateStrategy?.type === "RollingUpdate" && updateStrategy.rollingUpdate?.partition;
  return [
    ...(metadata.name.length > LONGEST_NAME
      ? [invalid("metadata.name", metadata.name, `at most ${LONGEST_NAME} characters, to fit in a revision's label`)]
      : []),
    ...Object.entries(labelled)
      .filter(([, each]) => !matches(selector, each?.labels))
      .map(([at, each]) => invalid(`${at}.labels`, each?.labels, "`selector` does not match template `labels`")),
    ...(flavour !== CLONESET && typeof replicas === "number"
      ? [forbidden(`${field}.spec.replicas`, `the subsets' sizes come from spec.replicas and ${SUBSETS}`)]
      : []),
    ...(flavour.mutable && typeof partitioned === "number"
      ? [forbidden(`${field}.spec.updateStrategy.rollingUpdate.partition`, `set it in ${PARTITIONS}`)]
      : []),
  ];
}

function fixedFieldProblems(blueprint: Blueprint, before: Blueprint | undefined): Problem[] {
  const { mutable, title } = blueprint.flavour;
  if (!mutable || before?.flavour !== blueprint.flavour) return [];
  const [now, old] = [specMeaning(blueprint.template), specMeaning(before.template)];
  return Object.keys({ ...old, ...now })
    .filter((key) => !mutable.includes(key) && !jsonEqual(now[key], old[key]))
    .map((key) => forbidden(`${fieldOf(blueprint)}.spec.${key}`, `a ${title} may change only ${mutable.join(", ")}`));
}

/** The workload's own validation judges the template, through a dry run. */
function workloadFindings(view: View, united: UnitedDeployment, blueprint: Blueprint): Findings {
  const { resource } = blueprint.flavour.source;
  const { metadata, spec } = sample(united, blueprint);
  const field = fieldOf(blueprint);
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

function relabelProblems(united: UnitedDeployment, blueprint: Blueprint, subset: Subset, i: number): Problem[] {
  const { spec } = sample(united, blueprint, subset);
  const labels = spec.template.metadata?.labels;
  return matches(spec.selector, labels) && labels?.[LABEL.unitedRevision] === "check"
    ? []
    : [forbidden(`${SUBSETS}[${i}].patch`, "it may not change the labels by which the subset's pods are found")];
}

function subsetProblems(view: View, { object, old }: Change<UnitedDeployment>, blueprint: Blueprint): Problem[] {
  const { namespace } = object.metadata;
  const subsets = subsetsOf(object.spec);
  const before = old ? subsetsOf(old.spec).map(placementOf) : [];
  const isNew = (subset: Subset): boolean => !before.some((each) => jsonEqual(each, placementOf(subset)));
  const placements = (wanted: (subset: Subset) => boolean): PlacementAt[] =>
    subsets.flatMap((subset, i) => (wanted(subset) ? [{ ...placementOf(subset), field: `${SUBSETS}[${i}]` }] : []));
  // A patch that was fine may not fit a new template.
  const repatched = jsonEqual(object.spec.template, old?.spec.template) ? isNew : () => true;
  const { template, volumeClaimTemplates: claims } = blueprint.template.spec;
  const problems = [
    ...termProblems(view, namespace, placements(isNew), { required: "nodeSelectorTerm" }),
    ...patchProblems(view, placements(repatched), { namespace, template, claims }),
  ];
  if (problems.length > 0) return problems;
  return subsets.flatMap((subset, i) =>
    subset.patch && repatched(subset) ? relabelProblems(object, blueprint, subset, i) : [],
  );
}

/** What `render` sets for each subset, whatever the template says. */
function overridden({ selector }: UnitedSpec, blueprint: Blueprint): Problem[] {
  const { replicas, selector: own, updateStrategy } = blueprint.template.spec;
  const field = `${fieldOf(blueprint)}.spec`;
  const partition = takesPartition(blueprint) && scaled(updateStrategy?.rollingUpdate?.partition, 100, "up");
  return [
    ...noEffect(`${field}.replicas`, typeof replicas === "number", "the subsets' sizes come from spec.replicas"),
    ...noEffect(`${field}.selector`, own && !jsonEqual(own, selector), "the workloads get spec.selector"),
    ...noEffect(`${field}.updateStrategy.rollingUpdate.partition`, partition, `only ${PARTITIONS} holds pods back`),
  ];
}

function idleSettings({ spec }: UnitedDeployment, blueprint: Blueprint): Problem[] {
  const partitioned = Object.values(spec.updateStrategy?.manualUpdate?.partitions ?? {}).some(Boolean);
  return [
    ...(subsetsOf(spec).length === 0 ? [{ field: SUBSETS, message: "with no subset, no pod will run" }] : []),
    ...noEffect(ADAPTIVE, spec.topology?.scheduleStrategy?.adaptive && !adaptiveOf(spec), "the type is not Adaptive"),
    ...noEffect(PARTITIONS, partitioned && !takesPartition(blueprint), "Deployments and OnDelete take no partition"),
    ...overridden(spec, blueprint),
  ];
}

function validate(change: Change<UnitedDeployment>, { view }: Context): Findings {
  const { object, old } = change;
  const blueprint = blueprintOf(object.spec.template);
  if (!blueprint)
    return { problems: [required("spec.template", `exactly one of ${FLAVOURS.map(({ key }) => key).join(", ")}`)] };
  const changed = !jsonEqual(object.spec.template, old?.spec.template);
  const own = [
    ...newProblems(specProblems, object.spec, old?.spec),
    ...(old ? immutableProblems(object.spec, old.spec) : []),
    ...(changed ? ownTemplateProblems(object, blueprint) : []),
  ];
  if (own.length > 0) return { problems: own };
  const { problems, warnings = [] } = changed ? workloadFindings(view, object, blueprint) : { problems: [] };
  if (problems.length > 0) return { problems };
  return {
    problems: [
      ...fixedFieldProblems(blueprint, blueprintOf(old?.spec.template)),
      ...subsetProblems(view, change, blueprint),
    ],
    warnings: [...warnings, ...idleSettings(object, blueprint)],
  };
}

export const unitedRules: KindRules<UnitedDeployment> = { defaults, validate };
