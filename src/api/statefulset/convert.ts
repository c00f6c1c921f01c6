/** v1alpha1 lacks some fields. They travel in an annotation, because dropping a reservation or a hook deletes pods. */

import { compact, isObject, parseUserJson, sortedJson } from "#kube/json";
import { ANNOTATION } from "../keys.ts";
import { withNote } from "../kind.ts";
import { shapeProblems } from "../schema-check.ts";
import { type AdvancedStatefulSet, betaOnlyFields, type StatefulSetSpec } from "./schema.ts";

function pick(spec: object, betaOnly: boolean): Partial<StatefulSetSpec> {
  return Object.fromEntries(Object.entries(spec).filter(([key]) => Object.hasOwn(betaOnlyFields, key) === betaOnly));
}

export function betaOnlyPart(spec: object): Partial<StatefulSetSpec> | undefined {
  return compact(pick(spec, true));
}

export function toV1alpha1(set: AdvancedStatefulSet): AdvancedStatefulSet {
  // The schema lets an object have no spec.
  if (!set.spec) return set;
  const carried = betaOnlyPart(set.spec);
  return {
    ...set,
    metadata: withNote(set.metadata, ANNOTATION.v1beta1Fields, carried && sortedJson(carried)),
    spec: pick(set.spec, false) as StatefulSetSpec,
  };
}

export function fromV1alpha1(alpha: AdvancedStatefulSet): AdvancedStatefulSet {
  if (!alpha.spec) return alpha;
  const note = parseUserJson(alpha.metadata.annotations?.[ANNOTATION.v1beta1Fields]);
  const readable = isObject(note) && shapeProblems({ properties: betaOnlyFields }, note, "").length === 0;
  return {
    ...alpha,
    metadata: withNote(alpha.metadata, ANNOTATION.v1beta1Fields, undefined),
    spec: { ...alpha.spec, ...(readable && betaOnlyPart(note)) },
  };
}
