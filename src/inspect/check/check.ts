/** Schemas and admission rules, with no cluster. */
import { fullSchema } from "#api/full-schema";
import type { Kind, Version } from "#api/kind";
import { type Structure, schemaProblems } from "#api/schema-check";
import { didYouMean, nearest } from "#api/spelling";
import type { ApiRequest, ApiResponse } from "#kube/client/transport";
import { ApiError, messageOf } from "#kube/errors";
import { isList, isObject } from "#kube/json";
import { type DraftMeta, entry, isLabelKey, isLabelValue, isSubdomain, type KubeObject } from "#kube/objects";
import { invalid, type Problem, problemsOf, required } from "#kube/problem";
import { apiVersionOf, splitApiVersion } from "#kube/resource";
import type { Verdict } from "#runtime/admission/webhook";
import type { Context, Settings } from "#runtime/context";
import type { View } from "#runtime/view";
import { KINDS, kindNamed } from "../catalog.ts";
import { requestFor, webhooksFor } from "../cluster/admit.ts";
import type { Document, Remark } from "../manifests/documents.ts";

const GROUPS = [...new Set(KINDS.map(({ resource }) => resource.group))];

/** Stands in for the server: a dry run passes, and any object looked up is absent. Whether a pod exists is unknown. */
function offline({ method, path }: ApiRequest): ApiResponse {
  if (method !== "GET") return { code: 201, body: {} };
  const isList = /^\/api(s\/[^/]+)?\/[^/]+(\/namespaces\/[^/]+)?\/[^/]+$/.test(path);
  return isList ? { code: 200, body: { items: [] } } : { code: path.includes("/pods/") ? 503 : 404, body: {} };
}

const NO_CLUSTER: View = {
  get: () => undefined,
  peek: () => undefined,
  find: () => [],
  all: () => [],
  relist: () => Infinity,
  ask: (requests) => requests.map(offline),
};

/** Undefined for another project's object. */
function identify({
  apiVersion,
  kind: name,
}: Document["object"]): { kind: Kind; version: Version<never> } | Problem | undefined {
  const { group, version } = splitApiVersion(
    apiVersion.includes("/") || !apiVersion.includes(".") ? apiVersion : `${apiVersion}/`,
  );
  const kind = kindNamed(group, name);
  const served = kind?.versions.find((each) => each.name === version);
  if (kind && served) return { kind, version: served as Version<never> };
  if (kind) {
    const versions = kind.versions.map((each) => each.name);
    const guess = apiVersionOf({ group, version: nearest(version, versions) ?? kind.resource.version });
    return { field: "apiVersion", message: `${name} has no version "${version}"${didYouMean(guess)}` };
  }
  const namesake = KINDS.find(({ resource }) => resource.kind === name)?.resource;
  const isBuiltIn = group === "apps" && ["StatefulSet", "DaemonSet"].includes(name);
  const meantGroup =
    namesake && !isBuiltIn && /kruise|^(apps|policy|batch|)$/.test(group) ? namesake.group : nearest(group, GROUPS);
  if (!meantGroup) return undefined;
  if (meantGroup !== group) {
    const versions = kindNamed(meantGroup, name)?.versions.map((each) => each.name) ?? [version];
    const guess = `${meantGroup}/${versions.includes(version) ? version : versions.at(-1)}`;
    return { field: "apiVersion", message: `there is no ${name} in "${apiVersion}"${didYouMean(guess)}` };
  }
  const guess = nearest(
    name,
    KINDS.map(({ resource }) => resource.kind),
  );
  return { field: "kind", message: `Trimtab does not serve "${name}"${didYouMean(guess)}` };
}

function metadataProblems({
  name,
  generateName,
  labels = {},
}: DraftMeta & { readonly generateName?: string }): Problem[] {
  return problemsOf(
    !(name || generateName) && required("metadata.name"),
    !(!name || isSubdomain(name)) &&
      invalid("metadata.name", name, "must be up to 253 lower-case letters, digits, - and ."),
    Object.entries(labels).flatMap(([key, value]) =>
      isLabelKey(key) && isLabelValue(value) ? [] : [invalid(`metadata.labels.${key}`, value, "not a valid label")],
    ),
  );
}

/** As the server decodes it: a null is an absent field, and absent fields get their defaults. */
function decoded(schema: Structure, value: unknown): unknown {
  if (isList(value)) return value.map((item) => decoded(schema.items ?? {}, item));
  // In a patch, which has no schema, a null means removal.
  if (!isObject(value) || !(schema.properties ?? schema.additionalProperties)) return value;
  const defaults = Object.entries(schema.properties ?? {}).flatMap(([key, field]) =>
    field.default === undefined ? [] : [[key, field.default] as const],
  );
  const given = Object.entries(value).filter(([, item]) => item !== null);
  const inner = (key: string): Structure => entry(schema.properties, key) ?? schema.additionalProperties ?? {};
  return Object.fromEntries([...defaults, ...given].map(([key, item]) => [key, decoded(inner(key), item)]));
}

/** Admission's warnings are text, in the API server's form `field: message`. */
function asProblem(text: string): Problem {
  const [, field = "", message = text] = /^((?:spec|metadata)[^\s:]*): (.*)$/s.exec(text) ?? [];
  return { field, message };
}

export function admissionOffline(
  kind: Kind,
  version: string,
  given: KubeObject,
  settings: Settings,
): Pick<Verdict, "refusal" | "warnings"> {
  const { metadata } = given;
  const namespace = kind.resource.namespaced ? (metadata.namespace ?? "default") : undefined;
  let object = { ...given, metadata: { ...metadata, namespace, name: metadata.name ?? "generated" } } as KubeObject;
  const context: Context = { ...settings, view: NO_CLUSTER, now: Date.now(), random: Math.random };
  const request = requestFor("CREATE", { ...kind.resource, version }, object);
  const warnings: string[] = [];
  for (const webhook of [...webhooksFor("mutating", request), ...webhooksFor("validating", request)]) {
    try {
      const verdict = webhook.review({ ...request, object }, context);
      warnings.push(...(verdict.warnings ?? []));
      if (verdict.refusal) return { refusal: verdict.refusal, warnings };
      object = (verdict.object as KubeObject | undefined) ?? object;
    } catch (error) {
      const needsCluster = error instanceof ApiError;
      return { warnings: needsCluster ? warnings : [...warnings, `its admission rules failed: ${messageOf(error)}`] };
    }
  }
  return { warnings };
}

/** Undefined for another project's object. Without settings, only the schema is checked. */
export function checkDocument({ file, object: given, locate }: Document, settings?: Settings): Remark[] | undefined {
  const identity = identify(given);
  if (!identity) return undefined;
  const name = isObject(given.metadata) && typeof given.metadata.name === "string" ? given.metadata.name : "";
  const remarks = (severity: Remark["severity"], problems: readonly Problem[]): Remark[] =>
    problems.map(({ field, message }) => ({
      file,
      ...locate(field),
      severity,
      object: `${given.kind} ${name}`.trim(),
      field,
      message,
    }));
  if ("field" in identity) return remarks("error", [identity]);
  const schema = fullSchema(identity.version);
  // The server ignores a status in a manifest, and exported ones have it.
  const object = decoded(schema, { ...given, status: null }) as KubeObject;
  const problems = schemaProblems(schema, object, "", "both");
  if (problems.length > 0 || !settings) return remarks("error", problems);
  const { refusal, warnings = [] } = admissionOffline(identity.kind, identity.version.name, object, settings);
  const causes = refusal?.details?.causes?.map(({ field = "", message = "" }) => ({ field, message }));
  return [
    ...remarks("error", [
      ...metadataProblems(object.metadata),
      ...(causes ?? (refusal ? [asProblem(refusal.message)] : [])),
    ]),
    ...remarks("warning", warnings.map(asProblem)),
  ];
}
