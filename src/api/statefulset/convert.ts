/** v1alpha1 lacks some fields. They travel in an annotation, because dropping a reservation or a hook deletes pods. */
import { compact, isObject, parseJson, sortedJson } from "../../kube/json.ts";
import { withEntries } from "../../kube/meta.ts";
import type { ObjectMeta } from "../../kube/types.ts";
import { ANNOTATION } from "../keys.ts";
import { shapeProblems } from "../schema-check.ts";
import { type AdvancedStatefulSet, betaOnlyFields, type StatefulSetSpec } from "./schema.ts";

function pick(spec: object, betaOnly: boolean): Partial<StatefulSetSpec> {
  return Object.fromEntries(Object.entries(spec).filter(([key]) => Object.hasOwn(betaOnlyFields, key) === betaOnly));
}

export function betaOnlyPart(spec: object): Partial<StatefulSetSpec> | undefined {
  return compact(pick(spec, true));
}

function noted(metadata: ObjectMeta, note: string | undefined): ObjectMeta {
  if (metadata.annotations?.[ANNOTATION.v1beta1Fields] === note) return metadata;
  return { ...metadata, annotations: withEntries(metadata.annotations, { [ANNOTATION.v1beta1Fields]: note }) };
}

export function toV1alpha1(set: AdvancedStatefulSet): AdvancedStatefulSet {
  // The schema lets an object have no spec.
  if (!set.spec) return set;
  const carried = betaOnlyPart(set.spec);
  return {
    ...set,
    metadata: noted(set.metadata, carried && sortedJson(carried)),
    spec: pick(set.spec, false) as StatefulSetSpec,
  };
}

export function fromV1alpha1(alpha: AdvancedStatefulSet): AdvancedStatefulSet {
  if (!alpha.spec) return alpha;
  const note = parseJson(alpha.metadata.annotations?.[ANNOTATION.v1beta1Fields]);
  const readable = isObject(note) && shapeProblems({ properties: betaOnlyFields }, note, "").length === 0;
  return {
    ...alpha,
    metadata: noted(alpha.metadata, undefined),
    spec: { ...alpha.spec, ...(readable && betaOnlyPart(note)) },
  };
}
