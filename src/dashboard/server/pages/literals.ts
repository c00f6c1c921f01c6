/** People do put credentials in pod templates, and a dashboard is often on a shared screen. */
import { createHmac, randomBytes } from "node:crypto";
import { isList, isObject } from "#kube/json";

/** Lists of names and values. */
const PAIRS = ["env", "httpHeaders"];
const SECRET_WORD =
  /pass|pw\b|pwd|pin\b|salt|secret|token|key|credential|auth|cookie|cert|private|dsn|connection_?string/;
const SECRET_NAME = new RegExp(SECRET_WORD, "i");
const PASSWORD_IN_URL = /(:\/\/[^\s/:@]{0,200}:)([^\s@]{1,500})(?=@)/g;
/** `password=…`, `"token": …`, `--key …` or `Authorization: Bearer …`, within a text. */
const SETTING = new RegExp(
  String.raw`((?:${SECRET_WORD.source})[\w.-]{0,50}(?:["']?(?:=|: |:(?=["']))(?:(?:Bearer|Basic) )?|(?<=--[\w.-]{1,100}) (?!-)))("[^"]*"|'[^']*'|\S+)`,
  "gi",
);
/** A word such as `debug` or `eu-west-1`, or a small number with its unit. */
const PLAIN = /^(?=.{0,20}$)(([a-z]+|[A-Z]+)([-_.,]([a-z]+|\d{1,4}))*|v?\d{1,5}(\.\d{1,5})*[a-zA-Z%]{0,2})?$/;
const FLAG = /^--?[\w.-]+$/;
/** Keyed, so that the mark shows that a value has changed, and is no help in guessing it. */
const KEY = randomBytes(32);

function hidden(value: unknown): string {
  return `(hidden ${createHmac("sha256", KEY).update(String(value)).digest("hex").slice(0, 6)})`;
}

function inText(text: string): string {
  const hide = (_: string, before: string, value: string): string => before + hidden(value);
  return text.replace(SETTING, hide).replace(PASSWORD_IN_URL, hide);
}

/** The template without the values of variables and headers, unless they are plain, nor anything else that looks like a credential. */
export function withoutLiterals(value: unknown, field = ""): unknown {
  if (typeof value === "string") return inText(value);
  if (isList(value))
    return value.map((item, i) => {
      const flag = value[i - 1];
      const isSecretFlag = typeof flag === "string" && FLAG.test(flag) && SECRET_NAME.test(flag);
      return isSecretFlag && !FLAG.test(String(item)) ? hidden(item) : withoutLiterals(item, field);
    });
  if (!isObject(value)) return value;
  const isPlain = !SECRET_NAME.test(String(value.name)) && PLAIN.test(String(value.value));
  const isHidden = (key: string): boolean =>
    PAIRS.includes(field) ? key === "value" && !isPlain : field === "annotations" && SECRET_NAME.test(key);
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, isHidden(key) ? hidden(inner) : withoutLiterals(inner, key)]),
  );
}
