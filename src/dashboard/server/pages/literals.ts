/** People do put credentials in pod templates, and a dashboard is often on a shared screen. So free text is hidden unless it is plain. */
import { createHmac, randomBytes } from "node:crypto";
import { isList, isObject } from "#kube/json";

/** The fields of a template in which people write what they like: lists of names and values, command lines, and maps. */
const PAIRS = ["env", "httpHeaders"];
const COMMAND_LINES = ["command", "args"];
const MAPS = ["annotations", "options", "volumeAttributes"];

const SECRET_NAME =
  /pass|pw\b|pwd|pin\b|salt|secret|token|key|credential|auth|bearer|cookie|cert|private|dsn|connection_?string|^-[pu]$|^--user$/i;
/** A word such as `debug` or `eu-west-1`, or a small number with its unit. */
const PLAIN_VALUE = /^(?=.{0,20}$)(([a-z]+|[A-Z]+)([-_.,]([a-z]+|\d{1,4}))*|v?\d{1,5}(\.\d{1,5})*[a-zA-Z%]{0,2})?$/;
/** One part of a flag, a path, an address or a time. */
const PLAIN_PART = /^([A-Za-z]?[a-z]{0,15}|[A-Z]{1,15}|[a-zA-Z]{0,2}\d{1,5}[a-zA-Z%]{0,2}|[\dTZ]{1,5})$/;
const SEPARATORS = /[-_.,:;/&|<>()$#!]/;
/** A quoted text is one word. */
const WORDS = /(?:"[^"]{0,1000}"|'[^']{0,1000}'|\S)+/g;
/** Keyed, so that the mark shows that a value has changed, and is no help in guessing it. */
const KEY = randomBytes(32);

function hidden(value: unknown): string {
  return `(hidden ${createHmac("sha256", KEY).update(String(value)).digest("hex").slice(0, 6)})`;
}

const isPlain = (text: string): boolean => text.split(SEPARATORS).every((part) => PLAIN_PART.test(part));

function inWord(word: string): string {
  // MySQL's clients take a password with no space after the flag.
  const [, name, value] = /^(-p)([^=]+)$/.exec(word) ?? /^([\w.-]{1,100}[=:])(.+)$/s.exec(word) ?? [];
  if (name === undefined || value === undefined || !isPlain(name.replace(/=$/, "")))
    return isPlain(word.replace(/=$/, "")) ? word : hidden(word);
  return name + (SECRET_NAME.test(name) || !isPlain(value) ? hidden(value) : value);
}

/** Reads texts as one sequence of words. In a command line, what follows a word like `password` is hidden too. */
function wordReader(isCommandLine: boolean): (text: string) => string {
  let follows = false;
  return (text) =>
    text.replace(WORDS, (word) => {
      if (follows && /^([=:]|Bearer|Basic)$/.test(word)) return word;
      const shown = follows ? hidden(word) : inWord(word);
      const isName = /^[\w.-]+[=:]?$/.test(word) && (isCommandLine || /^-|[=:]$/.test(word));
      follows = isName && SECRET_NAME.test(word);
      return shown;
    });
}

/** For a change cause, which is often the command line that made the change. */
export function withoutCredentials(text: string): string {
  return wordReader(false)(text);
}

export function withoutLiterals(value: unknown, field = ""): unknown {
  if (typeof value === "string") return field === "path" ? value.replace(/(?<=\?).+/s, hidden) : value;
  if (isList(value) && COMMAND_LINES.includes(field)) return value.map(String).map(wordReader(true));
  if (isList(value)) return value.map((item) => withoutLiterals(item, field));
  if (!isObject(value)) return value;
  const isPlainPair = !SECRET_NAME.test(String(value.name)) && PLAIN_VALUE.test(String(value.value));
  const shown = (key: string, inner: unknown): unknown => {
    if (MAPS.includes(field)) return SECRET_NAME.test(key) ? hidden(inner) : wordReader(true)(String(inner));
    return PAIRS.includes(field) && key === "value" && !isPlainPair ? hidden(inner) : withoutLiterals(inner, key);
  };
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, shown(key, inner)]));
}
