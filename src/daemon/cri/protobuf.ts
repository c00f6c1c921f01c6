/** The little of Protocol Buffers that CRI needs. Fields are known by number, and unknown ones are skipped. */
import type { StringMap } from "../../kube/types.ts";

export type Field = readonly [number: number, value: string | number | readonly Field[] | undefined];

const [VARINT, FIXED64, BYTES, FIXED32] = [0, 1, 2, 5];

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

export function encode(fields: readonly Field[]): Buffer {
  return Buffer.concat(
    fields.flatMap(([number, value]) => {
      if (value === undefined) return [];
      if (typeof value === "number") return [varint(number * 8 + VARINT), varint(value)];
      const bytes = typeof value === "string" ? Buffer.from(value) : encode(value);
      return [varint(number * 8 + BYTES), varint(bytes.length), bytes];
    }),
  );
}

export function mapField(number: number, map: StringMap = {}): Field[] {
  return Object.entries(map).map(
    ([key, value]): Field => [
      number,
      [
        [1, key],
        [2, value],
      ],
    ],
  );
}

/** A message, read as it arrives. Of each field it keeps `keep` bytes, so a huge output costs no memory. */
export class Message {
  private readonly integers = new Map<number, bigint>();
  private readonly blobs = new Map<number, Buffer[][]>();
  /** The varint that is being read, and the tag before it, if that has been read. */
  private partial = { value: 0n, shift: 0n };
  private tag?: number;
  private body?: { left: number; room: number; readonly parts: Buffer[] };

  constructor(private readonly keep = Number.POSITIVE_INFINITY) {}

  /** False while a field is cut off. */
  get complete(): boolean {
    return !this.body && this.tag === undefined && this.partial.shift === 0n;
  }

  push(chunk: Buffer): this {
    for (let at = 0; at < chunk.length; ) {
      const { body } = this;
      if (!body) {
        this.readByte(chunk.readUInt8(at++));
        continue;
      }
      const size = Math.min(body.left, chunk.length - at);
      if (body.room > 0) body.parts.push(chunk.subarray(at, at + Math.min(size, body.room)));
      body.room -= size;
      body.left -= size;
      at += size;
      if (body.left === 0) this.body = undefined;
    }
    return this;
  }

  integer(number: number): bigint {
    return BigInt.asIntN(64, this.integers.get(number) ?? 0n);
  }

  bytes(number: number): Buffer {
    return Buffer.concat(this.blobs.get(number)?.at(-1) ?? []);
  }

  text(number: number): string {
    return this.bytes(number).toString();
  }

  messages(number: number): Message[] {
    return (this.blobs.get(number) ?? []).map((parts) =>
      parts.reduce((message, part) => message.push(part), new Message()),
    );
  }

  /** Empty if it is absent. */
  message(number: number): Message {
    return this.messages(number).at(-1) ?? new Message();
  }

  map(number: number): Map<string, string> {
    return new Map(this.messages(number).map((pair) => [pair.text(1), pair.text(2)]));
  }

  private readByte(byte: number): void {
    const value = this.partial.value | (BigInt(byte & 127) << this.partial.shift);
    this.partial = byte < 128 ? { value: 0n, shift: 0n } : { value, shift: this.partial.shift + 7n };
    if (this.partial.shift > 63n) throw new Error("a number is too long");
    if (byte >= 128) return;
    const { tag } = this;
    this.tag = undefined;
    if (tag === undefined) return this.readTag(Number(value));
    if (tag % 8 === VARINT) return void this.integers.set(tag >>> 3, value);
    const parts: Buffer[] = [];
    const earlier = this.blobs.get(tag >>> 3);
    if (earlier) earlier.push(parts);
    else this.blobs.set(tag >>> 3, [parts]);
    if (value > 0n) this.body = { left: Number(value), room: this.keep, parts };
  }

  private readTag(tag: number): void {
    const type = tag % 8;
    if (type === VARINT || type === BYTES) this.tag = tag;
    else if (type === FIXED64 || type === FIXED32) this.body = { left: type === FIXED64 ? 8 : 4, room: 0, parts: [] };
    else throw new Error(`wire type ${type} is unknown`);
  }
}
