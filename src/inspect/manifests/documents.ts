/** The objects in the files, folders or standard input that `-f` names. */
import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { compareText, isList, isObject, type JsonObject } from "#kube/json";
import type { Manifest } from "#kube/objects";
import { LARGEST_FILE, type Position, TOO, Unreadable } from "./limits.ts";
import { type Parsed, parseDocuments } from "./yaml.ts";

const STDIN = "-";

export interface Files {
  readonly filename: readonly string[];
  readonly recursive?: boolean;
}

export interface Document extends Pick<Parsed, "locate"> {
  readonly file: string;
  readonly object: JsonObject & { readonly apiVersion: string; readonly kind: string };
}

/** Something wrong at one place in a file. */
export interface Remark extends Position {
  readonly file: string;
  readonly severity: "error" | "warning";
  /** The kind and name of the object. */
  readonly object?: string;
  readonly field?: string;
  readonly message: string;
}

export function describeRemark(
  { file, line, column, severity, object, field, message }: Remark,
  labelled = true,
): string {
  return [`${file}:${line}:${column}`, labelled && severity, object, field, message].filter(Boolean).join(": ");
}

async function filesAt(path: string, recursive = false): Promise<string[]> {
  if (path === STDIN) return [path];
  const found = await stat(path).catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ENOENT" ? new Error(`${path} does not exist`) : error;
  });
  if (!found.isDirectory()) return [path];
  const files = (await readdir(path, { recursive, withFileTypes: true }))
    .filter((each) => !each.isDirectory() && /\.(ya?ml|json)$/.test(each.name))
    .map(({ parentPath, name }) => join(parentPath, name));
  if (files.length === 0)
    throw new Error(`${path} has no .yaml, .yml or .json file${recursive ? "" : "; -R looks deeper"}`);
  return files.sort(compareText);
}

async function textOf(stream: AsyncIterable<Buffer>): Promise<string> {
  const start = { line: 1, column: 1 };
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LARGEST_FILE) throw new Unreadable(start, TOO.large);
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes("\0")) throw new Unreadable(start, "the file is not UTF-8, or UTF-16 with a byte order mark");
  return text;
}

function unpack(file: string, value: unknown, locate: Parsed["locate"], list?: JsonObject): (Document | Remark)[] {
  const error = (message: string): Remark[] => [{ file, ...locate(""), severity: "error", message }];
  if (!isObject(value)) return error("this is not a Kubernetes object: expected a map with apiVersion and kind");
  // The items of a typed list, such as a CloneSetList, may leave these out.
  const implied = list && list.kind !== "List" && { apiVersion: list.apiVersion, kind: String(list.kind).slice(0, -4) };
  const object = { ...implied, ...value } as JsonObject;
  const { apiVersion, kind, items } = object;
  if (typeof kind === "string" && kind.endsWith("List") && (isList(items) || items === null))
    return (items ?? []).flatMap((item, i) => unpack(file, item, (path) => locate(`items[${i}].${path}`), object));
  if (typeof apiVersion !== "string" || typeof kind !== "string" || !apiVersion || !kind)
    return error(`${typeof kind === "string" && kind ? "apiVersion" : "kind"} is not set`);
  return [{ file, object: { ...object, apiVersion, kind }, locate }];
}

export interface Input {
  readonly documents: readonly Document[];
  readonly remarks: readonly Remark[];
}

/** What cannot be parsed becomes a remark. */
async function contentOf(file: string, stream: AsyncIterable<Buffer>): Promise<(Document | Remark)[]> {
  try {
    return parseDocuments(await textOf(stream)).flatMap(({ value, locate, repeats }) => {
      const twice = repeats.map(
        ({ key, ...at }): Remark => ({
          file,
          ...at,
          severity: "warning",
          message: `"${key}" is given twice, and this one counts`,
        }),
      );
      return [...unpack(file, value, locate), ...twice];
    });
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    return [{ file, ...error.position, severity: "error", message: error.message }];
  }
}

function inputOf(all: readonly (Document | Remark)[]): Input {
  // An empty pipe usually means that whatever fed it has failed.
  if (all.length === 0) throw new Error("there is no object in the input");
  return { documents: all.filter((each) => "locate" in each), remarks: all.filter((each) => "severity" in each) };
}

/** `file` is only what remarks call it. */
export async function readStream(file: string, stream: AsyncIterable<Buffer>): Promise<Input> {
  return inputOf(await contentOf(file, stream));
}

/** A file that cannot be parsed does not keep the others from being read. */
export async function readDocuments({ filename, recursive }: Files, stdin: Readable): Promise<Input> {
  const found: (Document | Remark)[][] = [];
  for (const path of (await Promise.all(filename.map((each) => filesAt(each, recursive)))).flat())
    found.push(await (path === STDIN ? contentOf("<stdin>", stdin) : contentOf(path, createReadStream(path))));
  return inputOf(found.flat());
}

/** All or nothing. */
export function manifestsOf({ documents, remarks }: Input, vet: (document: Document) => Remark[]): Manifest[] {
  const error = [...remarks, ...documents.flatMap(vet)].find(({ severity }) => severity === "error");
  if (error) throw new Error(describeRemark(error, false));
  return documents.map(
    ({ object }) => ({ ...object, metadata: isObject(object.metadata) ? object.metadata : {} }) as unknown as Manifest,
  );
}

export async function readManifests(
  files: Files,
  stdin: Readable,
  vet: (document: Document) => Remark[],
): Promise<Manifest[]> {
  return manifestsOf(await readDocuments(files, stdin), vet);
}
