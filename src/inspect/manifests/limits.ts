/** How much input is read, and the refusal of any that cannot be. */

export const LARGEST_FILE = 16 * 1024 * 1024;
export const MOST_DOCUMENTS = 100_000;
export const MOST_VALUES_IN_FILE = 2_000_000;
export const DEEPEST = 100;
/** Values in one document, once its aliases are written out. etcd could not store so many. */
export const MOST_VALUES = 500_000;
/** The parser holds a whole document's tokens, so this bounds its memory. A value takes up to five. */
export const MOST_TOKENS = 2_500_000;

export const TOO = {
  large: "the file is larger than 16 MiB",
  manyDocuments: `the file has over ${MOST_DOCUMENTS} documents`,
  manyValuesInFile: `with its aliases written out, the file has over ${MOST_VALUES_IN_FILE} values`,
  deep: `the document nests deeper than ${DEEPEST} levels`,
  manyValues: `with its aliases written out, the document has over ${MOST_VALUES} values`,
  manyTokens: `the document has over ${MOST_TOKENS} tokens (words, signs, indents and line ends); split it with ---`,
} as const;

export interface Position {
  readonly line: number;
  readonly column: number;
}

export class Unreadable extends Error {
  constructor(
    readonly position: Position,
    message: string,
  ) {
    super(message);
  }
}
