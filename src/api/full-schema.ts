/** A kind's schema with Kubernetes' own types filled in where the CRD leaves them open. */
import { entry } from "#kube/objects";
import builtins from "./builtin.generated.json" with { type: "json" };
import type { Version } from "./kind.ts";
import type { Structure } from "./schema-check.ts";

/** What an open object is, by the end of its path. */
const OPEN: readonly (readonly [RegExp, string])[] = [
  [/\.template$/, "PodTemplateSpec"],
  [/\.volumeClaimTemplates\[\]$/, "PersistentVolumeClaim"],
  [/\.volumes\[\]$/, "Volume"],
  [/\.(containers|initContainers)\[\]$/, "Container"],
  [/\.ephemeralContainers\[\]$/, "EphemeralContainer"],
  [/\.jobTemplate$/, "JobTemplateSpec"],
  [/\.deploymentTemplate\.spec$/, "DeploymentSpec"],
  [/\.statefulSetTemplate\.spec$/, "StatefulSetSpec"],
  [/\.metadata$/, "ObjectMeta"],
];

const KNOWN = new Map<string, Structure>();

function builtin(type: string): Structure {
  if (type.startsWith("[")) return { type: "array", items: builtin(type.slice(1, -1)) };
  if (type.startsWith("{")) return { type: "object", additionalProperties: builtin(type.slice(1, -1)) };
  if (type === "int-or-string") return { "x-kubernetes-int-or-string": true };
  if (type === "quantity") return { format: type };
  const fields = entry<Readonly<Record<string, string>>>(builtins, type);
  if (!fields) return { type };
  const structure = KNOWN.get(type) ?? {
    type: "object",
    title: type,
    properties: Object.fromEntries(
      Object.entries(fields).map(([name, each]) => [name, builtin(each.replace("!", ""))]),
    ),
    required: Object.keys(fields).filter((name) => fields[name]?.endsWith("!")),
  };
  KNOWN.set(type, structure);
  return structure;
}

function filled(schema: Structure, path: string): Structure {
  const { properties, items, description } = schema;
  const own =
    properties &&
    Object.fromEntries(Object.entries(properties).map(([name, each]) => [name, filled(each, `${path}.${name}`)]));
  const name = schema["x-kubernetes-preserve-unknown-fields"] && OPEN.find(([end]) => end.test(path))?.[1];
  if (!name) return { ...schema, properties: own, items: items && filled(items, `${path}[]`) };
  const known = builtin(name);
  // A UnitedDeployment sets its workloads' selector itself.
  const required = known.required?.filter((field) => field !== "selector");
  if (!own && required?.length === known.required?.length) return { ...known, description };
  return { type: "object", description, properties: { ...known.properties, ...own }, required };
}

export function fullSchema({ fields }: Version<never>): Structure {
  const text = { type: "string" };
  const properties = {
    apiVersion: text,
    kind: text,
    metadata: builtin("ObjectMeta"),
    ...filled({ properties: fields }, "").properties,
  };
  return { type: "object", properties, required: ["apiVersion", "kind", "metadata", ...(fields.spec ? ["spec"] : [])] };
}
