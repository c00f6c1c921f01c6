/** What the API server's strict schema check would say. */
import { type Structure, shapeProblems } from "../../api/schema-check.ts";
import { isList, isObject } from "../../kube/json.ts";
import { entry } from "../../kube/meta.ts";
import { invalid, type Problem, unlessOneOf } from "../../kube/problem.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { didYouMean, nearest } from "./spelling.ts";

/** As the server decodes it: a null is an absent field, and absent fields get their defaults. */
export function decoded(schema: Structure, value: unknown): unknown {
  if (isList(value)) return value.map((item) => decoded(schema.items ?? {}, item));
  // In a patch, which has no schema, a null means removal.
  if (!isObject(value) || !(schema.properties ?? schema.additionalProperties)) return value;
  const defaults = Object.entries(schema.properties ?? {}).flatMap(([key, field]) =>
    field.default === undefined ? [] : [[key, field.default] as const],
  );
  const given = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(
    [...defaults, ...given].map(([key, item]) => [
      key,
      decoded(entry(schema.properties, key) ?? schema.additionalProperties ?? {}, item),
    ]),
  );
}

/** A field that is one level too high, as after a slip in indenting or from an older version. */
function belowIn({ properties = {} }: Structure, key: string): string | undefined {
  const parent = Object.keys(properties).find((name) => entry(properties[name]?.properties, key));
  return parent && `${parent}.${key}`;
}

function valueProblems(
  { enum: allowed, pattern, maxLength = Infinity, format }: Structure,
  value: unknown,
  path: string,
): Problem[] {
  if (format === "quantity")
    return typeof value === "number" || (typeof value === "string" && parseQuantity(value))
      ? []
      : [invalid(path, value, "must be a quantity, such as 500m or 2Gi")];
  if (typeof value !== "string") return [];
  return [
    ...(allowed ? unlessOneOf(path, value, allowed) : []),
    ...(value.length > maxLength ? [invalid(path, value, `must have at most ${maxLength} characters`)] : []),
    ...(pattern && value.length <= maxLength && !new RegExp(pattern).test(value)
      ? [invalid(path, value, `must match ${pattern}`)]
      : []),
  ];
}

/** Unknown fields, and values that have the right type but are not allowed. */
export function strictProblems(schema: Structure, value: unknown, path: string): Problem[] {
  if (isList(value)) return value.flatMap((item, i) => strictProblems(schema.items ?? {}, item, `${path}[${i}]`));
  if (!isObject(value) || schema.format) return valueProblems(schema, value, path);
  const { properties, additionalProperties } = schema;
  return Object.entries(value).flatMap(([key, item]) => {
    const field = path ? `${path}.${key}` : key;
    const inner = entry(properties, key) ?? additionalProperties;
    if (inner) return strictProblems(inner, item, field);
    if (!properties || schema["x-kubernetes-preserve-unknown-fields"]) return [];
    return [
      { field, message: `unknown field${didYouMean(nearest(key, Object.keys(properties)) ?? belowIn(schema, key))}` },
    ];
  });
}

export function schemaProblems(schema: Structure, value: unknown): Problem[] {
  const strict = strictProblems(schema, value, "");
  const isExplained = ({ field }: Problem): boolean =>
    strict.some(({ message }) => message.endsWith(`"${field.split(".").at(-1)}"?`));
  const shape = shapeProblems(schema, value, "")
    .filter((problem) => !(problem.message.startsWith("Required") && isExplained(problem)))
    .map(({ field, message }) => {
      const bare = /^Invalid value: (true|false|[-\d.]+): must be of type string$/.test(message);
      return { field, message: bare ? `${message}; put it in quotes` : message };
    });
  return [...strict, ...shape];
}
