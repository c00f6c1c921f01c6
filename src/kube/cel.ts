/** Pieces of CEL for the API server's match conditions. */
import type { Requirement } from "./selector.ts";

/** A string literal. Every escape that JSON writes means the same in CEL. */
export function celText(text: string): string {
  return JSON.stringify(text.replace(/\p{Cs}/gu, "\ufffd"));
}

export function celList(items: readonly string[]): string {
  return `[${items.map(celText).join(",")}]`;
}

/** Gives `body` an object's labels as `l`. CEL has no other way to name a value. */
export function withLabels(object: "object" | "oldObject", body: string): string {
  return `[has(${object}.metadata.labels) ? ${object}.metadata.labels : {}].exists(l, ${body})`;
}

/** For use inside `withLabels`. */
export function celRequirement({ key, operator, values = [] }: Requirement): string {
  const present = `${celText(key)} in l`;
  const test =
    operator === "In" || operator === "NotIn" ? `${present} && l[${celText(key)}] in ${celList(values)}` : present;
  return operator === "In" || operator === "Exists" ? test : `!(${test})`;
}
