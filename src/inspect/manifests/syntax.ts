/** The YAML library's stages, with our limits between them. Left alone, it takes in a whole file before it objects. */
import { Composer, CST, type Document, Lexer, Parser } from "yaml";
import { DEEPEST, MOST_TOKENS, MOST_VALUES_IN_FILE, type Position, TOO, Unreadable } from "./limits.ts";

type PositionOf = (offset: number) => Position;

/** Text that is still going after this many tokens is worth counting before any more of it is kept. */
const COUNT_AFTER = 100_000;
/** The lexer's own signals, which stand for no text. */
const MARKERS: readonly string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];

/** The lexer alone is several times faster than the parser, and keeps nothing. */
function refuseIfLong(text: string, positionOf: PositionOf): void {
  let [offset, start, tokens, scalars] = [0, 0, 0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    if (lexeme === CST.SCALAR && ++scalars > MOST_VALUES_IN_FILE)
      throw new Unreadable(positionOf(offset), TOO.manyValuesInFile);
    if (MARKERS.includes(lexeme)) continue;
    if ((lexeme === "---" || lexeme === "...") && (offset === 0 || text[offset - 1] === "\n"))
      [start, tokens] = [offset, 0];
    if (++tokens > MOST_TOKENS) throw new Unreadable(positionOf(start), TOO.manyTokens);
    offset += lexeme.length;
  }
}

function* parsed(text: string, positionOf: PositionOf): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    // Beside the collections, the stack has the document and one value.
    if (parser.stack.length > DEEPEST + 3) throw new Unreadable(positionOf(parser.offset), TOO.deep);
    if (++count === COUNT_AFTER && text.length > MOST_TOKENS) refuseIfLong(text, positionOf);
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === "error") return;
    }
  }
  yield* parser.end();
}

/** The documents in the text, up to the first that has an error. */
export function composed(text: string, positionOf: PositionOf): Iterable<Document.Parsed> {
  const composer = new Composer({ schema: "failsafe", resolveKnownTags: false, uniqueKeys: false });
  // It makes an Error, with a stack trace, for every fault, and has no option to stop at the first.
  const hooks = composer as unknown as { onError: (at: unknown, code: string, text: string, warns?: boolean) => void };
  const record = hooks.onError;
  let failed = false;
  hooks.onError = (at, code, message, warns) => {
    if (!failed && !warns) record(at, code, message);
    failed ||= !warns;
  };
  return composer.compose(parsed(text, positionOf), true);
}
