/** Builders for schemas that are both TypeScript types and structural OpenAPI, as CRDs require. */
import * as Type from "typebox";
import type { IntOrPercent } from "../kube/int-or-percent.ts";
import type { ClaimTemplate, KubeObject, LabelSelector, PodTemplate, StringMap, Wire } from "../kube/objects.ts";

export type Schema<T = unknown> = Type.TUnsafe<T>;
export type TypeOf<S extends Type.TSchema> = Wire<Type.Static<S>>;
export type CustomResource<Spec, Status> = KubeObject & { readonly spec: Spec; readonly status?: Status };
type Keywords = Readonly<Record<string, unknown>>;

export const optional = Type.Optional;

export function leaf<T>(keywords: Keywords): Schema<T> {
  return Type.Unsafe<T>(keywords);
}

export function text(description?: string, keywords?: Keywords): Schema<string> {
  return leaf({ type: "string", description, ...keywords });
}

export function time(description: string): Schema<string> {
  return text(description, { format: "date-time" });
}

export function integer(description: string, format: "int32" | "int64" = "int32"): Schema<number> {
  return leaf({ type: "integer", format, description });
}

export function flag(description: string, keywords?: Keywords): Schema<boolean> {
  return leaf({ type: "boolean", description, ...keywords });
}

export function intOrPercent(description: string): Schema<IntOrPercent> {
  return leaf({ anyOf: [{ type: "integer" }, { type: "string" }], "x-kubernetes-int-or-string": true, description });
}

export function stringMap(description: string): Schema<StringMap> {
  return leaf({ type: "object", additionalProperties: { type: "string" }, description });
}

export function mapOf<Value extends Type.TSchema>(
  description: string,
  values: Value,
): Schema<Readonly<Record<string, Type.Static<Value>>>> {
  return leaf({ type: "object", additionalProperties: values, description });
}

export function list<Item extends Type.TSchema>(description: string, items: Item): Type.TArray<Item> {
  return Type.Array(items, { description });
}

export function object<Fields extends Type.TProperties>(description: string, fields: Fields): Type.TObject<Fields> {
  return Type.Object(fields, { description });
}

/** An object that the server stores whole, whatever fields it has. */
export function open<T>(about: string | Type.TObject): Schema<T> {
  const known = typeof about === "string" ? { type: "object", description: about } : about;
  return leaf({ ...known, "x-kubernetes-preserve-unknown-fields": true });
}

export function labelSelector(description: string): Schema<LabelSelector> {
  const requirement = object("One requirement on a label.", {
    key: text("The label's key."),
    operator: text("In, NotIn, Exists or DoesNotExist."),
    values: optional(list("The values for In and NotIn.", text())),
  });
  return leaf({
    ...object(description, {
      matchLabels: optional(stringMap("Labels that must all be present, with these values.")),
      matchExpressions: optional(list("Requirements that must all hold.", requirement)),
    }),
    "x-kubernetes-map-type": "atomic",
  });
}

export function podTemplate(description: string): Schema<PodTemplate> {
  return open(`${description} Its fields are those of \`kubectl explain podtemplate.template\`.`);
}

export function claimTemplates(description: string): Schema<readonly ClaimTemplate[]> {
  return leaf({ type: "array", items: open("A PersistentVolumeClaim, with metadata.name and spec."), description });
}

export const observedGeneration = optional(integer("The generation of the spec that this status describes.", "int64"));

export const condition = object("One aspect of the object's state.", {
  type: text("What the condition is about."),
  status: text("True, False or Unknown."),
  reason: optional(text("Why, in one word for programs.")),
  message: optional(text("Why, for people.")),
  lastUpdateTime: optional(time("When the condition was last rewritten.")),
  lastTransitionTime: optional(time("When its status last changed.")),
});
