/** Values from schemas: ordinary ones, the most extreme that the API server would store, and malformed text. */
import * as keys from "#api/keys";
import { METADATA_FIELDS } from "#api/metadata-fields";
import * as releaseKeys from "#api/rollout/keys";
import { isList, isObject } from "#kube/json";

export const INT32 = 2 ** 31 - 1;
/** With items of the usual size, such a list is about as much as etcd takes in one object. */
const LONG = 3000;

/** An ordinary value with `all` fields, or with the `required` ones. */
export function sampleOf(schema, fields, word = "app") {
  if (schema.enum) return schema.enum[0];
  if (schema.type === "integer" || schema["x-kubernetes-int-or-string"]) return 1;
  if (schema.type === "boolean") return true;
  if (schema.type === "string") return schema.format === "date-time" ? "2026-01-01T00:00:00Z" : word;
  if (schema.type === "array") return [sampleOf(schema.items, fields, word)];
  const wanted = Object.entries(schema.properties ?? {}).filter(
    ([key]) => fields === "all" || schema.required?.includes(key),
  );
  const entries = schema.additionalProperties ? [[word, schema.additionalProperties]] : wanted;
  return Object.fromEntries(entries.map(([key, inner]) => [key, sampleOf(inner, fields, word)]));
}

/** Every field of a schema, as `{ path, schema }`. A list stands for its first item. */
export function fieldsIn(schema, path) {
  const inner = schema.items ? [[0, schema.items]] : Object.entries(schema.properties ?? {});
  const own = schema.properties ? [] : [{ path, schema }];
  return [...own, ...inner.flatMap(([key, each]) => fieldsIn(each, [...path, key]))];
}

/** The value with `change` applied at the path. What is absent on the way is filled in from the schema. */
export function changedAt(value, schema, [key, ...rest], change) {
  if (key === undefined) return change(value);
  const present = value ?? sampleOf(schema, "required");
  const inner = changedAt(present[key], schema.items ?? schema.properties[key], rest, change);
  return isList(present) ? [inner, ...present.slice(1)] : { ...present, [key]: inner };
}

/** A copy that its neighbours in a list can be told from. */
function numbered(item, i) {
  if (typeof item === "string") return `${item.slice(0, 40)}-${i}`;
  if (typeof item === "number") return i * 2;
  const key = ["name", "key"].find((each) => typeof item[each] === "string");
  return key ? { ...item, [key]: numbered(item[key], i) } : item;
}

function nested(depth) {
  return depth === 0 ? 1 : { a: nested(depth - 1) };
}

export function extremeOf(schema, present, { pick, chance }) {
  const largest = schema.format === "int64" ? Number.MAX_SAFE_INTEGER : INT32;
  if (schema.enum) return pick(schema.enum);
  if (schema["x-kubernetes-int-or-string"]) return pick([INT32, INT32, "999999999%", "100%", 0, -INT32]);
  if (schema.type === "integer") return chance(0.75) ? largest : pick([0, -largest]);
  if (schema.type === "boolean") return !present;
  if (schema.format === "date-time") return pick(["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]);
  if (schema.type === "string")
    return pick([
      "",
      "..",
      "__proto__",
      "constructor",
      `${INT32}`,
      `${INT32}s`,
      ...[63, 253, 100_000].map((n) => "x".repeat(n)),
    ]).slice(0, schema.maxLength);
  const many = (item) => Array.from({ length: Math.min(schema.maxItems ?? LONG, LONG) }, (_, i) => item(i));
  if (schema.type === "array") {
    const item = present?.[0] ?? sampleOf(schema.items, "required");
    return chance(0.15) ? [] : many((i) => (i === 0 ? item : numbered(item, i)));
  }
  if (!schema.additionalProperties) return { ...present, deep: nested(80) };
  const item = Object.values(present ?? {})[0] ?? sampleOf(schema.additionalProperties, "required");
  return { ...present, ...Object.fromEntries(many((i) => [`key-${i}`, item])) };
}

const LABEL_KEYS = [keys.LABEL, releaseKeys.ROLLOUT_LABEL, [releaseKeys.HOLD]].flatMap(Object.values);
const ANNOTATION_KEYS = [
  ...[keys.ANNOTATION, releaseKeys.MARKER, releaseKeys.ROLLOUT_ANNOTATION].flatMap(Object.values),
  ...Object.values(keys.SIDECAR_VERSION).map((prefix) => `${prefix}app`),
  ...METADATA_FIELDS.flatMap(({ side, key }) => (side === "annotations" ? [key] : [])),
  releaseKeys.RETURN_TO,
  "kubectl.kubernetes.io/last-applied-configuration",
  "deployment.kubernetes.io/revision",
  "deployment.kubernetes.io/desired-replicas",
];
const WORDS = [
  "",
  "true",
  "True",
  "null",
  "NaN",
  "0",
  "1e309",
  "99999999999999999999",
  `${INT32}`,
  "constructor",
  "x".repeat(63),
];
const JSON_VALUES = [
  null,
  7,
  -1,
  1e300,
  "",
  "text",
  true,
  [],
  [7],
  [null],
  {},
  { toString: 7 },
  { app: null },
  { app: 7 },
];

/** The value with one part, anywhere in it, replaced by something of any type. */
function corrupted(value, dice) {
  const parts = isObject(value) || isList(value) ? Object.keys(value) : [];
  if (parts.length === 0 || dice.chance(0.15)) return dice.pick(JSON_VALUES);
  const key = dice.pick(parts);
  return Object.assign(isList(value) ? [...value] : { ...value }, { [key]: corrupted(value[key], dice) });
}

function malformedText(key, present, dice, word) {
  const shape = METADATA_FIELDS.find((field) => field.key === key)?.shape;
  const written = /^\{.{0,5000}\}$/.test(present ?? "") && dice.chance(0.7) ? JSON.parse(present) : {};
  const value = { ...(shape && sampleOf(shape, dice.pick(["all", "required"]), word)), ...written };
  if (Object.keys(value).length > 0 && dice.chance(0.7)) return JSON.stringify(corrupted(value, dice));
  const deep = `${'{"a":'.repeat(20_000)}1${"}".repeat(20_000)}`;
  return dice.chance(0.15)
    ? deep
    : dice.pick([...WORDS, "__proto__", "..", "-1", "{", ",,,", "a/b", JSON.stringify(dice.pick(JSON_VALUES))]);
}

/** Bad values for some of the labels and annotations that we read, and mostly for those that the object has. */
export function malformedMetadata({ metadata, spec }, dice) {
  const word = (spec?.template?.spec ?? spec)?.containers?.[0]?.name;
  const some = (all, present = {}, rate) => all.filter((key) => dice.chance(key in present ? 4 * rate : rate));
  const annotations = some(ANNOTATION_KEYS, metadata.annotations, 0.15).map((key) => [
    key,
    malformedText(key, metadata.annotations?.[key], dice, word),
  ]);
  const labels = some(LABEL_KEYS, metadata.labels, 0.05).map((key) => [key, dice.pick(WORDS)]);
  return { annotations: Object.fromEntries(annotations), labels: Object.fromEntries(labels) };
}
