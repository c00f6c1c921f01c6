import type { ReactNode } from "react";

/** A command wraps between its words, and never after the hyphen of a flag. */
export function Code({ text }: { readonly text: string }): ReactNode {
  return (
    <code>
      {text.split(/((?<!\S)--?[\w-]{1,24})/).map((piece, i) =>
        i % 2 === 1 ? (
          <span key={i} className="flag">
            {piece}
          </span>
        ) : (
          piece
        ),
      )}
    </code>
  );
}

/** A message, with what it has between backticks set as code. */
export function Sentence({ text }: { readonly text: string }): ReactNode {
  return text.split(/`([^`]+)`/).map((piece, i) => (i % 2 === 1 ? <Code key={i} text={piece} /> : piece));
}
