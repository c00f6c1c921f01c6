// Reads the fields of Kubernetes' own types from the client library's declarations, which follow its OpenAPI.
import { readFileSync } from "node:fs";

const MODELS = "node_modules/@kubernetes/client-node/dist/gen/models";
const ROOTS = ["V1DeploymentSpec", "V1StatefulSetSpec", "V1JobTemplateSpec"];
const PLAIN = { string: "string", Date: "string", boolean: "boolean", number: "integer", IntOrString: "int-or-string" };
/** The library says "string", but a number will do. */
const QUANTITIES = ["limits", "requests", "overhead", "sizeLimit", "divisor", "capacity", "allocatedResources"];

/** By type, each field's type: `[T]` is a list and `{T}` a map, and a final `!` means required. */
export function builtinSchemas() {
  const types = {};
  function typeOf(text, field) {
    const [, item] = /^Array<(.*)>$/s.exec(text) ?? [];
    const [, value] = /^\{\s*\[key: string\]: (.*);\s*\}$/s.exec(text) ?? [];
    if (item ?? value) return item ? `[${typeOf(item, field)}]` : `{${typeOf(value, field)}}`;
    if (text === "string" && QUANTITIES.includes(field)) return "quantity";
    return PLAIN[text] ?? (/V1/.test(text) ? read(text) : "object");
  }
  function read(name) {
    const short = name.replace(/^\w*?V1/, "");
    const fields = readFileSync(`${MODELS}/${name}.d.ts`, "utf8").matchAll(/^ {4}'_?(\w+)'(\??): (\{.*?\}|[^;]*);$/gms);
    types[short] ??= Object.fromEntries(
      [...fields].map(([, field, optional, type]) => [field, typeOf(type, field) + (optional ? "" : "!")]),
    );
    return short;
  }
  for (const root of ROOTS) read(root);
  const lines = Object.entries(types).map(([name, fields]) => `  "${name}": ${JSON.stringify(fields)}`);
  return `{\n${lines.sort().join(",\n")}\n}\n`;
}
