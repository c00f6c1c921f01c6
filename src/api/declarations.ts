/** The text of `trimtab/api`: a type for each version of each kind, which depends on no other package. */
import { apiVersionOf } from "#kube/resource";
import { fullSchema } from "./full-schema.ts";
import type { Kind, Version } from "./kind.ts";
import type { Structure } from "./schema-check.ts";

const PLAIN: Readonly<Record<string, string>> = {
  string: "string",
  boolean: "boolean",
  integer: "number",
  number: "number",
};

const comment = (text: string | undefined): string => (text ? `/** ${text.replaceAll("*/", "*\\/")} */\n` : "");

export function declarations(kinds: readonly Kind[]): string {
  const shared = new Map<string, string>();
  function fieldsOf({ properties = {}, required = [] }: Structure): string {
    const lines = Object.entries(properties).map(([name, field]) => {
      const isRequired = required.includes(name) && field.default === undefined;
      return `${comment(field.description)}${JSON.stringify(name)}${isRequired ? "" : "?"}: ${typeOf(field)};`;
    });
    return `{\n${lines.join("\n").replace(/^/gm, "  ")}\n}`;
  }
  function typeOf(schema: Structure): string {
    const { type = "", title, items, additionalProperties, properties } = schema;
    if (schema["x-kubernetes-int-or-string"] || schema.format === "quantity") return "number | string";
    if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
    if (items) return `Array<${typeOf(items)}>`;
    if (!properties)
      return PLAIN[type] ?? `Record<string, ${additionalProperties ? typeOf(additionalProperties) : "unknown"}>`;
    if (title && !shared.has(title)) shared.set(title, `export interface ${title} ${fieldsOf(schema)}`);
    return title ?? fieldsOf(schema);
  }
  const own = kinds.flatMap(({ resource, versions, description, singular }) => {
    const isAlias = singular?.endsWith("alias") ?? false;
    const name = isAlias ? `${resource.kind}Alias` : resource.kind;
    const nameIn = (version: string): string => `${name}V${version.slice(1)}`;
    const each = versions.map((version) => {
      const schema = fullSchema(version as Version<never>);
      const apiVersion = { enum: [apiVersionOf({ ...resource, version: version.name })] };
      const properties = { ...schema.properties, apiVersion, kind: { enum: [resource.kind] } };
      return `${comment(description)}export interface ${nameIn(version.name)} ${fieldsOf({ ...schema, properties })}`;
    });
    return [...each, `export type ${name} = ${nameIn(resource.version)};`];
  });
  return `${[...own, ...shared.values()].join("\n\n")}\n`;
}
