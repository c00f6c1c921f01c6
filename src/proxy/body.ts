/** Reads and renames the object in a request's body, in JSON or Kubernetes' protobuf, and keeps all else as it is. */
import { isObject, parseJson } from "#kube/json";
import type { StringMap } from "#kube/objects";
import { refusal } from "./request.ts";

const MAGIC = Buffer.from("k8s\0");
/** Field numbers: the object in its envelope, and what every object has in common. */
const FIELD = { object: 2, metadata: 1, name: 1, labels: 11, key: 1, value: 2 };
const FIXED_SIZES: Readonly<Record<number, number>> = { 1: 8, 5: 4 };
const [VARINT, SIZED] = [0, 2];

export interface Body {
  readonly name?: string;
  readonly labels?: StringMap;
  renamed(name: string): Buffer;
}

interface Field {
  readonly number: number;
  /** With its tag. */
  readonly whole: Buffer;
  readonly content: Buffer;
}

function fieldsOf(message: Buffer): Field[] {
  let at = 0;
  function varint(): number {
    for (let value = 0, scale = 1; at < message.length && scale < 2 ** 70; scale *= 128) {
      const byte = message[at++] ?? 0;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw refusal(400, "the protobuf body is malformed");
  }
  const fields: Field[] = [];
  while (at < message.length) {
    const start = at;
    const tag = varint();
    if (tag % 8 === VARINT) varint();
    const size = tag % 8 === VARINT ? 0 : tag % 8 === SIZED ? varint() : FIXED_SIZES[tag % 8];
    if (size === undefined || at + size > message.length) throw refusal(400, "the protobuf body is malformed");
    at += size;
    const number = Math.floor(tag / 8);
    fields.push({ number, whole: message.subarray(start, at), content: message.subarray(at - size, at) });
  }
  return fields;
}

function contents(message: Buffer, wanted: number): Buffer[] {
  return fieldsOf(message).flatMap(({ number, content }) => (number === wanted ? [content] : []));
}

function textOf(message: Buffer, number: number): string | undefined {
  return contents(message, number).at(-1)?.toString();
}

function encodeVarint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...encodeVarint(Math.floor(value / 128))];
}

/** The message with the field at this path of numbers replaced. */
function replaced(message: Buffer, [first, ...rest]: readonly number[], value: Buffer): Buffer {
  if (first === undefined) return value;
  return Buffer.concat(
    fieldsOf(message).flatMap(({ number, whole, content }) => {
      if (number !== first) return [whole];
      const changed = replaced(content, rest, value);
      return [Buffer.from([...encodeVarint(number * 8 + SIZED), ...encodeVarint(changed.length)]), changed];
    }),
  );
}

function protobufBody(envelope: Buffer): Body {
  // As in the server's decoder, the last of repeated bytes counts, and repeated messages merge.
  const object = contents(envelope, FIELD.object).at(-1) ?? Buffer.alloc(0);
  const metadata = Buffer.concat(contents(object, FIELD.metadata));
  const labels = contents(metadata, FIELD.labels).map(
    (pair) => [textOf(pair, FIELD.key) ?? "", textOf(pair, FIELD.value) ?? ""] as const,
  );
  return {
    name: textOf(metadata, FIELD.name),
    labels: Object.fromEntries(labels),
    renamed: (name) =>
      Buffer.concat([MAGIC, replaced(envelope, [FIELD.object, FIELD.metadata, FIELD.name], Buffer.from(name))]),
  };
}

/** Undefined for any other encoding. */
export function parseBody(bytes: Buffer): Body | undefined {
  if (bytes.subarray(0, MAGIC.length).equals(MAGIC)) return protobufBody(bytes.subarray(MAGIC.length));
  const object = parseJson(bytes.toString());
  if (!isObject(object)) return undefined;
  const metadata = isObject(object.metadata) ? object.metadata : {};
  return {
    name: typeof metadata.name === "string" ? metadata.name : undefined,
    labels: isObject(metadata.labels) ? (metadata.labels as StringMap) : undefined,
    renamed: (name) => Buffer.from(JSON.stringify({ ...object, metadata: { ...metadata, name } })),
  };
}
