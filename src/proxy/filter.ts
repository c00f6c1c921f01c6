/** Takes what a subset may not see out of lists and watches as they stream by. */
import { isList, isObject, type JsonObject } from "#kube/json";
import type { DraftMeta } from "#kube/objects";
import { piecesOf } from "./json-stream.ts";

export interface Sighted extends DraftMeta {
  readonly uid?: string;
  readonly resourceVersion?: string;
}

export type EventType = "ADDED" | "MODIFIED" | "DELETED";

/** The event that the client is to get for an object, if any. An item of a list comes as `ADDED`. */
export type Judge = (type: EventType, metadata: Sighted) => Promise<EventType | undefined>;

/** Objects directly within a list's `items` or a table's `rows` begin at this depth. */
const ITEM_DEPTH = 2;
const BATCH = 32 * 1024;
const COMMA = Buffer.from(",");

/** Asks for JSON in place of each other encoding, in the same shape. Go's clients decode by the reply's type. */
export function acceptingJson(accept: string | undefined): string {
  const ranges = (accept || "*/*").split(",").map((range) => {
    const parameters = range.split(";").map((part) => part.trim());
    return ["application/json", ...parameters.filter((part) => /^(as|g|v|q)=/.test(part))].join(";");
  });
  return [...new Set(ranges)].join(",");
}

/** An object with no metadata cannot be placed, so nothing is let through. */
function metadataOf(object: unknown): Sighted {
  const metadata = isObject(object) ? object.metadata : undefined;
  if (!isObject(metadata)) throw new Error("an object in the server's reply has no metadata");
  return metadata;
}

/** The count would include hidden objects. */
function withoutCount(text: string): string {
  return text.replace(/,\s*"remainingItemCount":\s*\d+|"remainingItemCount":\s*\d+\s*,?/, "");
}

/** `edit` gets the text around the items, which has the list's own metadata. */
export async function* filterList(
  chunks: AsyncIterable<Buffer>,
  judge: Judge,
  edit = (text: string): string => text,
): AsyncGenerator<Buffer> {
  let [field, written, size] = ["", 0, 0];
  let batch: Buffer[] = [];
  for await (const { isObject: isItem, bytes } of piecesOf(chunks, ITEM_DEPTH)) {
    if (isItem) {
      const item = JSON.parse(bytes.toString()) as JsonObject;
      if (field !== "columnDefinitions" && !(await judge("ADDED", metadataOf(field === "rows" ? item.object : item))))
        continue;
      batch.push(...(written++ > 0 ? [COMMA] : []), bytes);
      size += bytes.length;
    } else {
      const text = bytes.toString();
      if (text.trim() === ",") continue;
      [field, written] = [/"(\w+)"\s*:\s*\[\s*$/.exec(text)?.[1] ?? "", 0];
      batch.push(Buffer.from(edit(withoutCount(text))));
    }
    // Each kept item pins the chunk that it came in, so a sparse list must not wait for a full batch.
    if (size < BATCH && batch.length < 64) continue;
    yield Buffer.concat(batch);
    [batch, size] = [[], 0];
  }
  yield Buffer.concat(batch);
}

export function eventLine(type: string, object: unknown): string {
  return `${JSON.stringify({ type, object })}\n`;
}

export async function* filterWatch(chunks: AsyncIterable<Buffer>, judge: Judge): AsyncGenerator<string> {
  // Only the first event of a table has its columns, and that one may be hidden.
  let columns: unknown;
  for await (const { isObject: isEvent, bytes } of piecesOf(chunks, 0)) {
    if (!isEvent) continue;
    const text = bytes.toString();
    const { type, object } = JSON.parse(text) as { type: EventType | "BOOKMARK" | "ERROR"; object: JsonObject };
    if (type === "BOOKMARK" || type === "ERROR") yield `${text}\n`;
    else if (object.kind === "Table" && isList(object.rows)) {
      columns ??= object.columnDefinitions;
      for (const row of object.rows) {
        const shown = await judge(type, metadataOf(isObject(row) && row.object));
        if (!shown) continue;
        yield eventLine(shown, { ...object, columnDefinitions: columns, rows: [row] });
        columns = undefined;
      }
    } else {
      const shown = await judge(type, metadataOf(object));
      if (shown) yield shown === type ? `${text}\n` : eventLine(shown, object);
    }
  }
}
