import { isList, isObject } from "#kube/json";
import { entry } from "#kube/objects";
import { invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { parseQuantity } from "#kube/quantity";
import { didYouMean, nearest } from "./spelling.ts";

/** The keywords that our builders produce. */
export interface Structure {
  /** The name of one of Kubernetes' own types. */
  readonly title?: string;
  readonly description?: string;
  readonly format?: string;
  readonly enum?: readonly string[];
  readonly pattern?: string;
  readonly maxLength?: number;
  readonly default?: unknown;
  readonly "x-kubernetes-preserve-unknown-fields"?: boolean;
  readonly type?: string;
  readonly properties?: Readonly<Record<string, Structure>>;
  readonly additionalProperties?: Structure;
  readonly items?: Structure;
  readonly required?: readonly string[];
  readonly "x-kubernetes-int-or-string"?: boolean;
}

function hasType(value: unknown, type: string | undefined): boolean {
  if (type === "int-or-string") return typeof value === "string" || Number.isInteger(value);
  if (type === "integer") return Number.isInteger(value);
  if (type === "array") return isList(value);
  if (type === "object") return isObject(value);
  return type === undefined || typeof value === type;
}

/**
 * `types` finds wrong types and missing required fields. `allowed` finds unknown fields, and values that have the right
 * type but are not allowed. `both` is the API server's strict check, with hints for a person who typed the value.
 */
type Checks = "types" | "allowed" | "both";

function valueProblems(
  { enum: allowed, pattern, maxLength = Infinity, format }: Structure,
  value: unknown,
  path: string,
): Problem[] {
  const isQuantity = typeof value === "number" || (typeof value === "string" && parseQuantity(value));
  if (format === "quantity") return isQuantity ? [] : [invalid(path, value, "must be a quantity, such as 500m or 2Gi")];
  if (typeof value !== "string") return [];
  return problemsOf(
    allowed && unlessOneOf(path, value, allowed),
    value.length > maxLength && invalid(path, value, `must have at most ${maxLength} characters`),
    pattern &&
      value.length <= maxLength &&
      !new RegExp(pattern).test(value) &&
      invalid(path, value, `must match ${pattern}`),
  );
}

/** The field that an unknown one stands for: one spelled alike, or one a level deeper, as after a slip in indenting. */
function meantBy(key: string, { properties = {} }: Structure): string | undefined {
  const parent = Object.keys(properties).find((name) => entry(properties[name]?.properties, key));
  return nearest(key, Object.keys(properties)) ?? (parent && `${parent}.${key}`);
}

export function schemaProblems(schema: Structure, value: unknown, path: string, checks: Checks): Problem[] {
  const type = schema["x-kubernetes-int-or-string"] ? "int-or-string" : schema.type;
  if (checks !== "allowed" && !hasType(value, type)) {
    // A map that was written as a list or as text may be a whole Secret, so it is not quoted.
    if (type === "object" && (isList(value) || typeof value === "string"))
      return [invalid(path, isList(value) ? "array" : "string", "must be of type object")];
    const unquoted = checks === "both" && type === "string" && ["boolean", "number"].includes(typeof value);
    return [invalid(path, value, `must be of type ${type}${unquoted ? "; put it in quotes" : ""}`)];
  }
  if (isList(value))
    return value.flatMap((item, i) => schemaProblems(schema.items ?? {}, item, `${path}[${i}]`, checks));
  if (!isObject(value) || schema.format) return checks === "types" ? [] : valueProblems(schema, value, path);
  const { properties, additionalProperties } = schema;
  const child = (key: string): string => (path === "" ? key : `${path}.${key}`);
  const isClosed = checks !== "types" && properties && !schema["x-kubernetes-preserve-unknown-fields"];
  const meant = new Set<string | undefined>();
  const inside = Object.entries(value).flatMap(([key, item]) => {
    const inner = entry(properties, key) ?? additionalProperties;
    if (inner) return item === undefined ? [] : schemaProblems(inner, item, child(key), checks);
    if (!isClosed) return [];
    const guess = meantBy(key, schema);
    meant.add(guess);
    return [{ field: child(key), message: `unknown field${didYouMean(guess)}` }];
  });
  // A required field that is only misspelled is reported once, where it was typed.
  const missing =
    checks === "allowed" ? [] : (schema.required ?? []).filter((key) => value[key] === undefined && !meant.has(key));
  return [...missing.map((key) => required(child(key))), ...inside];
}

/** What would make a value unsafe to read as its TypeScript type. */
export function shapeProblems(schema: object, value: unknown, path: string): Problem[] {
  return schemaProblems(schema, value, path, "types");
}
