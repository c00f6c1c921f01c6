/** `spec.resource`, which the API server stores unchecked. No message here quotes a value of its data. */
import { isObject, type JsonObject } from "#kube/json";
import { isLabelKey, isLabelValue, isSubdomain } from "#kube/objects";
import { forbidden, invalid, noEffect, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { CONFIG_MAPS, type Resource, SECRETS } from "#kube/resource";
import { didYouMean, nearest } from "../spelling.ts";
import type { Distribution } from "./schema.ts";

/** As the API server reads a map: a null is an empty map, or an empty text. */
export type TextMap = Readonly<Record<string, string | null>> | null;

export interface Template {
  readonly apiVersion: "v1";
  readonly kind: "Secret" | "ConfigMap";
  readonly metadata: { readonly name: string; readonly labels?: TextMap; readonly annotations?: TextMap };
  readonly type?: string | null;
  readonly immutable?: boolean | null;
  readonly data?: TextMap;
  readonly stringData?: TextMap;
  readonly binaryData?: TextMap;
}

export const TOKEN_TYPE = "kubernetes.io/service-account-token";

const AT = "spec.resource";
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const DATA_KEY = /^(?!\.$|\.\.)[-.\w]{1,253}$/;
/** For each kind, its maps of data and whether their values are in base64. */
const DATA_FIELDS = {
  Secret: { data: true, stringData: false },
  ConfigMap: { data: false, binaryData: true },
} as const;

/** Only for a distribution in which `templateProblems` finds nothing. */
export function templateOf({ spec }: Distribution): Template {
  return spec.resource as unknown as Template;
}

export function resourceOf({ kind }: Pick<Template, "kind">): Resource {
  return kind === "Secret" ? SECRETS : CONFIG_MAPS;
}

/** The fields that hold any data. */
export function dataFieldsOf(template: Template): string[] {
  const fields = Object.keys(DATA_FIELDS[template.kind]) as ("data" | "stringData" | "binaryData")[];
  return fields.filter((field) => Object.keys(template[field] ?? {}).length > 0).map((field) => `${AT}.${field}`);
}

function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, "");
  return joined.length % 4 === 0 && BASE64.test(joined);
}

function mapProblems(field: string, map: unknown, fault: (key: string, text: string) => string | false): Problem[] {
  if (map === undefined || map === null) return [];
  if (!isObject(map)) return [{ field, message: "must be a map of texts" }];
  return Object.entries(map).flatMap(([key, value]) => {
    const text = value ?? "";
    const message = typeof text === "string" ? fault(key, text) : "must be text; put it in quotes";
    return message ? [{ field: `${field}.${key}`, message }] : [];
  });
}

function dataProblems(field: string, map: unknown, encoded: boolean): Problem[] {
  // A line with a slip in it, such as `password=x` or `password:x`, becomes a key with the value inside.
  if (isObject(map) && !Object.keys(map).every((key) => DATA_KEY.test(key)))
    return [
      { field, message: 'each key must have 1 to 253 letters, digits, "-", "_" or ".", and not start with ".."' },
    ];
  return mapProblems(field, map, (_, text) => encoded && !isBase64(text) && "must be in base64");
}

export function identityProblems({ apiVersion, kind, metadata }: JsonObject): Problem[] {
  const { name } = isObject(metadata) ? metadata : {};
  const oneOf = (field: string, value: unknown, allowed: readonly string[]): Problem[] =>
    typeof value === "string" ? unlessOneOf(`${AT}.${field}`, value, allowed) : [required(`${AT}.${field}`)];
  return problemsOf(
    oneOf("apiVersion", apiVersion, ["v1"]),
    oneOf("kind", kind, Object.keys(DATA_FIELDS)),
    typeof name === "string"
      ? !isSubdomain(name) && invalid(`${AT}.metadata.name`, name, "must be a lowercase DNS subdomain")
      : required(`${AT}.metadata.name`),
  );
}

export function templateProblems(written: JsonObject): Problem[] {
  const identity = identityProblems(written);
  if (identity.length > 0) return identity;
  const { kind, metadata, type, immutable } = written as unknown as Template;
  return problemsOf(
    mapProblems(`${AT}.metadata.labels`, metadata.labels, (key, text) =>
      isLabelKey(key) ? !isLabelValue(text) && "must be a valid label value" : "must be a valid label key",
    ),
    mapProblems(
      `${AT}.metadata.annotations`,
      metadata.annotations,
      (key) => !isLabelKey(key.toLowerCase()) && "must be a valid annotation key",
    ),
    typeof (type ?? "") !== "string" && { field: `${AT}.type`, message: "must be text" },
    typeof (immutable ?? false) !== "boolean" && { field: `${AT}.immutable`, message: "must be true or false" },
    type === TOKEN_TYPE &&
      forbidden(`${AT}.type`, "a copy of this type would be filled with a service account's token"),
    ...Object.entries(DATA_FIELDS[kind]).map(([field, encoded]) =>
      dataProblems(`${AT}.${field}`, written[field], encoded),
    ),
  );
}

function knownFields({ kind }: Template): string[] {
  return [
    "apiVersion",
    "kind",
    "metadata",
    "immutable",
    ...Object.keys(DATA_FIELDS[kind]),
    ...(kind === "Secret" ? ["type"] : []),
  ];
}

/** A field of data under a wrong name would leave every copy without that data. */
export function misspeltData(template: Template): Problem[] {
  const { kind } = template;
  return Object.keys(template).flatMap((key) => {
    const meant = !knownFields(template).includes(key) && nearest(key, Object.keys(DATA_FIELDS[kind]));
    return meant ? [forbidden(`${AT}.${key}`, `a ${kind} has no such field${didYouMean(meant)}`)] : [];
  });
}

/** What is written, and reaches no copy. */
export function templateWarnings(template: Template): Problem[] {
  const { kind, metadata } = template;
  const known = knownFields(template);
  return [
    ...Object.keys(template).flatMap((key) =>
      // A line of data that has slipped out of its map may have become a key, with its value inside.
      /^[a-zA-Z]{1,30}$/.test(key)
        ? noEffect(
            `${AT}.${key}`,
            !known.includes(key),
            `a ${kind} has no such field${didYouMean(nearest(key, known))}`,
          )
        : noEffect(AT, true, `one of its keys is no field of a ${kind}; check the indentation`),
    ),
    ...["finalizers", "ownerReferences"].flatMap((key) =>
      noEffect(`${AT}.metadata.${key}`, key in metadata, "copies get only the name, labels and annotations"),
    ),
  ];
}
