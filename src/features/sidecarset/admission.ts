/** Admission of SidecarSets themselves. */

import { withSpecDefaults } from "#api/sidecarset/defaults";
import { SIDECARSETS, type SidecarSet } from "#api/sidecarset/schema";
import { baseOf, isCanary, pinOf, plainContainer } from "#api/sidecarset/settings";
import { BASE_FIELD, editProblems, patternsIn, setProblems, setWarnings } from "#api/sidecarset/validate";
import { isSubdomain } from "#kube/objects";
import { invalid, newProblems, type Problem } from "#kube/problem";
import { regexProblems } from "#kube/regex";
import type { Findings, KindRules, ObjectChange } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { sidecarObstacle } from "#workload/in-place/native-sidecars";
import { checkTemplate } from "#workload/templates/admission";
import { conflictProblems } from "./conflicts.ts";
import { formOf, mintHash, type Pair } from "./content.ts";
import {
  describeDangling,
  HASH_KEYS,
  hashesOn,
  historyForPin,
  historyOf,
  isBrandNew,
  resolve,
  storedRevisions,
} from "./history.ts";
import { sidecarSetSource } from "./selection.ts";
import { whitelistProblems } from "./whitelist.ts";

const NONE: Findings = { problems: [] };

function defaults({ object, old }: ObjectChange<SidecarSet>, context: Context): SidecarSet {
  const spec = withSpecDefaults(object.spec, old?.spec);
  const { covered } = formOf(spec);
  // Pods carry the first hash that their content was given, so content that has had a hash keeps it.
  const known = old
    ? [...storedRevisions(old, context), { ...formOf(old.spec), hashes: hashesOn(old, formOf(old.spec)) }]
    : [];
  const hash = (which: keyof Pair): string =>
    known.findLast((each) => each.covered[which] === covered[which])?.hashes[which] ?? mintHash(covered[which]);
  const hashes = { [HASH_KEYS.full]: hash("full"), [HASH_KEYS.withoutImage]: hash("withoutImage") };
  const annotations = { ...object.metadata.annotations, ...hashes };
  return { ...object, metadata: { ...object.metadata, annotations }, spec };
}

function sameContent({ object, old }: ObjectChange<SidecarSet>): boolean {
  return old !== undefined && formOf(old.spec).text === formOf(object.spec).text;
}

/** The sidecars must make a valid pod by themselves. */
function podFindings({ spec }: SidecarSet, { view, namespace }: Context): Findings {
  const containers = spec.containers?.length ? spec.containers : [{ name: "trimtab-check", image: "check" }];
  const template = {
    spec: {
      containers: containers.map(plainContainer),
      initContainers: spec.initContainers?.map(plainContainer),
      volumes: spec.volumes,
    },
  };
  const { problems, warnings = [] } = checkTemplate(view, { namespace, field: "pod", template });
  const respell = (problem: Problem): Problem => ({
    ...problem,
    field: problem.field.replace(/^pod(\.spec)?/, "spec"),
  });
  return {
    problems: problems.map(respell),
    // The manager's namespace has a security level of its own, which says nothing about the pods' namespaces.
    warnings: warnings.filter(({ message }) => !message.includes("PodSecurity")).map(respell),
  };
}

/** Judges the pin against the history as this write would leave it, so an edit cannot erase what it points to. */
function pinFindings(change: ObjectChange<SidecarSet>, context: Context): Findings {
  const { object, old } = change;
  const pin = pinOf(object.spec);
  const history = pin && historyForPin(object, context);
  if (!pin || !history || resolve(pin, history)) return NONE;
  const before = old && pinOf(old.spec);
  const dangledAlready =
    before?.value === pin.value && old && sameContent(change) && !resolve(before, historyOf(old, context));
  if (dangledAlready || (!old && isBrandNew(history)))
    return { problems: [], warnings: [{ field: pin.field, message: describeDangling(pin, history) }] };
  const why = `after this change the set would have no revision with this ${pin.by}; \`trimtab status\` lists them`;
  return { problems: [invalid(pin.field, pin.value, why)] };
}

function baseProblems({ object, old }: ObjectChange<SidecarSet>, { view }: Context): Problem[] {
  const name = baseOf(object);
  if (!name || (old && baseOf(old) === name)) return [];
  const base = isSubdomain(name) ? readLive(view, SIDECARSETS, { name }) : undefined;
  if (!base) return [invalid(BASE_FIELD, name, "there is no such SidecarSet")];
  return isCanary(base) ? [invalid(BASE_FIELD, name, "that set is a canary itself")] : [];
}

function validate(change: ObjectChange<SidecarSet>, context: Context): Findings {
  const { object, old } = change;
  const others = context.view.all(sidecarSetSource);
  const judge = (set: SidecarSet): Problem[] => [...setProblems(set), ...conflictProblems(set, others)];

  const pod = sameContent(change) ? NONE : podFindings(object, context);
  const problems = [
    ...newProblems(judge, object, old),
    ...regexProblems(patternsIn(object), old && patternsIn(old)),
    ...pod.problems,
    ...(old ? editProblems(object, old) : []),
    ...baseProblems(change, context),
    ...whitelistProblems(object, context),
  ];
  if (problems.length > 0) return { problems };
  const pin = pinFindings(change, context);
  return {
    problems: pin.problems,
    warnings: [
      ...judge(object),
      ...setWarnings(object, sidecarObstacle(context.server)),
      ...(pod.warnings ?? []),
      ...(pin.warnings ?? []),
    ],
  };
}

export const sidecarSetRules: KindRules<SidecarSet> = { defaults, validate };
