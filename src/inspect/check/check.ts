/** Schemas and admission rules, with no cluster. */
import { toStored } from "#api/kind";
import { schemaProblems } from "#api/schema-check";
import { isObject } from "#kube/json";
import type { KubeObject } from "#kube/objects";
import { type Problem } from "#kube/problem";
import type { Findings } from "#runtime/admission/webhook";
import type { Settings } from "#runtime/context";
import type { Document, Input, Remark } from "../manifests/documents.ts";
import { identify } from "./identify.ts";
import { metadataProblems, nativeNameProblems } from "./names.ts";
import { admissionOffline, asDecoded, SCHEMAS } from "./offline.ts";
import { inputSuspicionFinder, suspicionFinder } from "./suspicions.ts";

/** The API server takes no larger request. */
const LARGEST_OBJECT = 3 * 1024 * 1024;
const MOST_REMARKS = 100;

/** Admission's warnings are text, in the API server's form `field: message`. */
function asProblem(text: string): Problem {
  const [, field = "", message = text] = /^((?:spec|metadata)[^\s:]*): (.*)$/s.exec(text) ?? [];
  return { field, message };
}

function remarksOn(
  { file, object, locate }: Document,
  severity: Remark["severity"],
  all: readonly Problem[],
): Remark[] {
  const name = isObject(object.metadata) && typeof object.metadata.name === "string" ? object.metadata.name : "";
  const rest = {
    field: all[MOST_REMARKS]?.field ?? "",
    message: `this and ${all.length - MOST_REMARKS - 1} more ${severity}s are not shown`,
  };
  const shown = all.length > MOST_REMARKS + 1 ? [...all.slice(0, MOST_REMARKS), rest] : all;
  const about = `${object.kind} ${name}`.trim();
  return shown.map(({ field, message }) => ({ file, ...locate(field), severity, object: about, field, message }));
}

/** Undefined for another project's object. Without settings, only the schema is checked. */
function findingsOf(
  given: Document["object"],
  settings?: Settings,
): (Findings & { readonly stored?: KubeObject }) | undefined {
  const identity = identify(given);
  if (!identity) return undefined;
  if ("field" in identity)
    return identity.suspected && settings ? { problems: [], warnings: [identity] } : { problems: [identity] };
  const object = asDecoded(identity.version, given);
  if (Buffer.byteLength(JSON.stringify(object)) > LARGEST_OBJECT)
    return { problems: [{ field: "", message: "as JSON it is larger than 3 MiB, the most that an API server takes" }] };
  const problems = schemaProblems(SCHEMAS.get(identity.version) ?? {}, object, "", "both");
  if (!settings) return { problems };
  const ofMetadata = problems.some(({ field }) => field.startsWith("metadata"))
    ? []
    : metadataProblems({ ...object.metadata });
  if (problems.length > 0) return { problems: [...ofMetadata, ...problems] };
  const { refusal, warnings = [] } = admissionOffline(identity.kind, identity.version.name, object, settings);
  const causes = refusal?.details?.causes?.map(({ field = "", message = "" }) => ({ field, message }));
  return {
    problems: [...ofMetadata, ...(causes ?? (refusal ? [asProblem(refusal.message)] : []))],
    warnings: warnings.map(asProblem),
    stored: refusal ? undefined : toStored(identity.kind, identity.version.name, object),
  };
}

/** For `plan`, which leaves the rest to the server. A misspelt group is an error here, as it would pass for no change. */
export function schemaErrors(document: Document): Remark[] {
  return remarksOn(document, "error", findingsOf(document.object)?.problems ?? []);
}

/** `checked` counts the objects that are ours, or look it. */
export function checkDocuments(
  documents: readonly Document[],
  settings: Settings,
): { remarks: Remark[]; checked: number } {
  const suspicionsOf = suspicionFinder(documents);
  const findings = new Map(documents.map((document) => [document, findingsOf(document.object, settings)]));
  const amongInput = inputSuspicionFinder(documents, (document) => findings.get(document)?.stored);
  let checked = 0;
  const remarks = documents.flatMap((document) => {
    const found = findings.get(document);
    checked += Number(found !== undefined);
    const { problems = nativeNameProblems(document.object), warnings = [] } = found ?? {};
    // Admission has these too, but it stops at a refusal and sees no other object of the input.
    const suspicions = [...suspicionsOf(document), ...amongInput(document)];
    const fields = new Set(suspicions.map(({ field }) => field));
    const others = warnings.filter(({ field }) => !fields.has(field));
    return [...remarksOn(document, "error", problems), ...remarksOn(document, "warning", [...suspicions, ...others])];
  });
  return { remarks, checked };
}

/** What reading and checking have found, in the order of the input. */
export function checkInput(
  { documents, remarks }: Input,
  settings: Settings,
): { problems: Remark[]; checked: number; skipped: number } {
  const { remarks: found, checked } = checkDocuments(documents, settings);
  const problems = [...remarks, ...found].sort(
    (a, b) => a.file.localeCompare(b.file) || a.line - b.line || a.column - b.column,
  );
  return { problems, checked, skipped: documents.length - checked };
}
