import { isList, isObject } from "../kube/json.ts";
import { entry } from "../kube/meta.ts";
import { invalid, type Problem, required } from "../kube/problem.ts";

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

/** Wrong types and missing required fields: what would make a value unsafe to read as its TypeScript type. */
export function shapeProblems(schema: object, value: unknown, path: string): Problem[] {
  const structure: Structure = schema;
  const type = structure["x-kubernetes-int-or-string"] ? "int-or-string" : structure.type;
  if (!hasType(value, type)) return [invalid(path, value, `must be of type ${type}`)];
  if (isList(value)) return value.flatMap((item, i) => shapeProblems(structure.items ?? {}, item, `${path}[${i}]`));
  if (!isObject(value)) return [];
  const child = (key: string): string => (path === "" ? key : `${path}.${key}`);
  return [
    ...(structure.required ?? []).filter((key) => value[key] === undefined).map((key) => required(child(key))),
    ...Object.entries(value).flatMap(([key, item]) => {
      const inner = entry(structure.properties, key) ?? structure.additionalProperties;
      return inner && item !== undefined ? shapeProblems(inner, item, child(key)) : [];
    }),
  ];
}
