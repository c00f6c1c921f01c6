import { hasCode } from "../errors.ts";
import { jsonContains } from "../json.ts";
import type { Manifest } from "../objects.ts";
import type { Client } from "./client.ts";
import { discoverResource } from "./discovery.ts";

/** Creates the object, or merges it into the one that exists. It writes nothing if that one already has it all. */
export async function apply(client: Client, manifest: Manifest): Promise<void> {
  const { apiVersion, kind, metadata } = manifest;
  try {
    const resource = await discoverResource(client, apiVersion, kind);
    if (!resource) throw new Error(`the server does not serve ${apiVersion} ${kind}`);
    const existing = await client.get(resource, metadata);
    if (!existing) await client.create(resource, manifest);
    else if (!jsonContains(existing, manifest)) await client.patch(resource, metadata, manifest);
  } catch (cause) {
    if (hasCode(cause, 409) && cause.status.reason === "AlreadyExists") return apply(client, manifest);
    throw new Error(`cannot apply ${kind} ${metadata.name}`, { cause });
  }
}
