import { type Client, METADATA_ONLY } from "#kube/client/client";
import { safeMessageOf } from "#kube/client/secret-errors";
import { ApiError, hasCode } from "#kube/errors";
import type { KubeObject } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import type { Resource } from "#kube/resource";
import type { Patch, Write } from "../actions.ts";
import type { Evidence } from "./expectations.ts";

/** `stale`: the plan was made from an old view, which is nobody's fault. `unknown`: the write may have happened. */
export type WriteResult =
  { readonly result: "done" } | { readonly result: "stale" | "refused" | "unknown"; readonly message: string };

const LONGEST_MESSAGE = 1000;

/** What an error shows about the target, if it means that the plan's view of it was out of date. */
function staleness(write: Write, error: unknown): Evidence | undefined {
  const { resource } = write;
  if (write.verb === "create") {
    const exists = hasCode(error, 409) && error.status.reason === "AlreadyExists";
    return exists ? { is: "present", resource, address: write.object.metadata } : undefined;
  }
  const replaced = hasCode(error, 422) && error.message.includes("metadata.uid");
  const changed = hasCode(error, 409) || (hasCode(error, 404) && error.status.details?.name !== undefined);
  return replaced || changed
    ? { is: "newer", resource, address: write.target.metadata, than: write.target }
    : undefined;
}

/** Sends the writes of one plan, and reports what each reply proves. */
export class Writer {
  /** By UID, the version that our own guarded patch gave an object, so that the next one does not conflict with it. */
  private readonly versions = new Map<string, string>();

  constructor(
    private readonly client: Client,
    private readonly note: (evidence: Evidence) => void,
  ) {}

  async send(write: Write): Promise<WriteResult> {
    const { resource } = write;
    const address = write.verb === "create" ? write.object.metadata : write.target.metadata;
    try {
      if (write.verb === "delete") {
        await this.client.delete(resource, write.target, write.gracePeriodSeconds, write.guard === "version");
        this.note({ is: "deleted", resource, address, than: write.target });
      } else {
        const object = await (write.verb === "patch"
          ? this.patch(write)
          : this.client.create(resource as Resource<KubeObject>, write.object, METADATA_ONLY));
        this.note({ is: "written", resource, address, object });
      }
      return { result: "done" };
    } catch (error) {
      const stale = staleness(write, error);
      const refused = error instanceof ApiError && error.code < 500 && error.code !== 408;
      if (stale || !refused) this.note(stale ?? { is: "unknown", resource, address });
      const message = safeMessageOf(resource, error).slice(0, LONGEST_MESSAGE);
      return { result: stale ? "stale" : refused ? "refused" : "unknown", message };
    }
  }

  private async patch({ resource, target, patch, type, subresource, guard, fieldManager }: Patch): Promise<KubeObject> {
    const { uid } = target.metadata;
    const resourceVersion =
      guard === "version" ? (this.versions.get(uid) ?? target.metadata.resourceVersion) : undefined;
    const body = combinePatches(patch, { metadata: resourceVersion ? { uid, resourceVersion } : { uid } });
    const written = await this.client.patch(resource as Resource<KubeObject>, target.metadata, body, {
      type,
      subresource,
      fieldManager,
      accept: METADATA_ONLY,
    });
    if (guard === "version") this.versions.set(uid, written.metadata.resourceVersion);
    return written;
  }
}
