/** A command's writes: guarded against other writers, and able to run dry. */
import { hasCode } from "../errors.ts";
import { isObject, type JsonObject, jsonCopy } from "../json.ts";
import type { DraftMeta, KubeObject } from "../objects.ts";
import { mergeDiff, mergePatch, PATCH_TYPES } from "../patch.ts";
import { apiVersionOf, pathOf, type Resource } from "../resource.ts";
import { accepted, type Client } from "./client.ts";
import type { ApiRequest } from "./transport.ts";

const TRIES = 10;

/** As in kubectl: `client` sends no write, and `server` has the server judge each one and store none. */
export type DryRun = "client" | "server";

export interface Access {
  readonly client: Client;
  readonly namespace: string;
  readonly dryRun?: DryRun;
}

export interface Written<T> {
  /** As the server has it now or, in a dry run, would have it. */
  readonly object: T;
  readonly changed: boolean;
  /** From admission. */
  readonly warnings: readonly string[];
}

/** Reads and decides again when the object changed between the read and the write. */
export async function retryingConflicts<T>(attempt: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
    }
  }
}

async function write<T>({ client, dryRun }: Access, request: ApiRequest, wanted: T): Promise<Written<T>> {
  if (dryRun === "client") return { object: wanted, changed: true, warnings: [] };
  const response = await client.send({ ...request, query: { ...request.query, dryRun: dryRun && "All" } });
  return { object: accepted(response) as T, changed: true, warnings: response.warnings ?? [] };
}

/** A merge patch, which fails with 409 if anyone has written or replaced the object since `before` was read. */
export function patchObject<T extends KubeObject>(
  access: Access,
  resource: Resource,
  { before, patch, subresource }: { readonly before: T; readonly patch: JsonObject; readonly subresource?: string },
  fieldManager: string,
): Promise<Written<T>> {
  return write(access, guarded(resource, before, patch, fieldManager, subresource), mergePatch(before, patch) as T);
}

function guarded(
  resource: Resource,
  { metadata }: KubeObject,
  patch: JsonObject,
  fieldManager: string,
  subresource?: string,
): ApiRequest {
  const { resourceVersion } = metadata;
  const body = { ...patch, metadata: { ...(isObject(patch.metadata) && patch.metadata), resourceVersion } };
  const path = pathOf(resource, metadata, subresource);
  return { method: "PATCH", path, query: { fieldManager }, body, contentType: PATCH_TYPES.merge };
}

/** Turns `before` into `after`, under the same guard. */
export async function changeObject<T extends KubeObject>(
  access: Access,
  resource: Resource,
  { before, after }: { readonly before: T; readonly after: T },
  fieldManager: string,
): Promise<Written<T>> {
  const difference = mergeDiff(before, jsonCopy(after));
  if (!difference) return { object: before, changed: false, warnings: [] };
  return write(access, guarded(resource, before, difference, fieldManager), after);
}

export function createObject<Draft extends { readonly metadata: DraftMeta }>(
  access: Access,
  resource: Resource,
  draft: Draft,
  fieldManager: string,
): Promise<Written<Draft>> {
  const body = { apiVersion: apiVersionOf(resource), kind: resource.kind, ...draft };
  const path = pathOf(resource, { namespace: access.namespace });
  return write(access, { method: "POST", path, query: { fieldManager }, body }, body);
}
