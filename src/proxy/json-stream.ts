/** Cuts a stream of JSON into its objects, holding no more than one of them at a time. */

const [QUOTE, BACKSLASH, OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\{}[]');
/** Far above what etcd stores. */
const LARGEST_PIECE = 32 * 1024 * 1024;

export interface Piece {
  /** One of the wanted objects, or the text between two of them. */
  readonly isObject: boolean;
  readonly bytes: Buffer;
}

/** The objects that begin at this depth of nesting, and the text around them. The last piece is always text. */
export async function* piecesOf(chunks: AsyncIterable<Buffer>, wantedDepth: number): AsyncGenerator<Piece> {
  let [depth, inText, escaped, inObject] = [0, false, false, false];
  let held: Buffer[] = [];
  let size = 0;

  /** Where the present piece ends in this chunk, or -1. */
  function scan(chunk: Buffer, from: number): number {
    for (let at = from; at < chunk.length; at++) {
      const byte = chunk[at];
      if (inText) {
        inText = escaped || byte !== QUOTE;
        escaped = !escaped && byte === BACKSLASH;
      } else if (byte === QUOTE) inText = true;
      else if (byte === OPEN_OBJECT && depth === wantedDepth && !inObject) return at;
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if ((byte === CLOSE_OBJECT || byte === CLOSE_LIST) && --depth === wantedDepth && inObject) return at + 1;
    }
    return -1;
  }

  for await (const chunk of chunks) {
    let from = 0;
    for (let end = scan(chunk, 0); end >= 0; end = scan(chunk, from)) {
      const last = chunk.subarray(from, end);
      yield { isObject: inObject, bytes: held.length > 0 ? Buffer.concat([...held, last]) : last };
      [held, size, from, inObject] = [[], 0, end, !inObject];
    }
    held.push(chunk.subarray(from));
    size += chunk.length - from;
    if (size > LARGEST_PIECE) throw new Error("an object in the server's reply is larger than 32 MiB");
  }
  if (depth !== 0 || inText) throw new Error("the server's reply ends in the middle of an object");
  yield { isObject: false, bytes: Buffer.concat(held) };
}
