/** The writes that bring one copy to what its distribution says. */
import { read } from "#api/metadata/reader";
import { DISTRIBUTED_KEYS, HASHCODE } from "#api/resource-distribution/keys";
import { DISTRIBUTIONS, type Distribution } from "#api/resource-distribution/schema";
import { resourceOf, templateOf } from "#api/resource-distribution/template";
import type { ApiRequest } from "#kube/client/transport";
import { compact, jsonEqual } from "#kube/json";
import { type DraftMeta, entry, type StringMap } from "#kube/objects";
import { mergeDiff, PATCH_TYPES } from "#kube/patch";
import { apiVersionOf, controllerReference, pathOf, type Resource } from "#kube/resource";
import type { View } from "#runtime/view";
import { type Content, hashcodeOf, type Marks, marksOf, type Whole } from "./content.ts";
import { type Copy, digestsOf, slimCopy } from "./sources.ts";

/** What all copies of a distribution should be. */
export interface DesiredCopy {
  readonly distribution: Distribution;
  readonly resource: Resource;
  readonly name: string;
  readonly content: Content;
  readonly digests: Content;
  readonly marks: Marks;
  readonly hashcode: string;
}

export type Draft = Content & { readonly metadata: DraftMeta & { readonly name: string } };

export function desiredCopy(distribution: Distribution, content: Content, key: string): DesiredCopy {
  const template = templateOf(distribution);
  return {
    distribution,
    resource: resourceOf(template),
    name: template.metadata.name,
    content,
    digests: digestsOf(content),
    marks: marksOf(distribution),
    hashcode: hashcodeOf(distribution, content, key),
  };
}

function without(map: StringMap | undefined, keys: readonly string[] = []): StringMap {
  const gone = new Set(keys);
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !gone.has(key)));
}

/** Ours, on top of what others have added. */
function marksOn({ marks }: DesiredCopy, metadata: DraftMeta): Marks {
  const { labels, annotations = [] } = read(DISTRIBUTED_KEYS, metadata) ?? {};
  return {
    labels: { ...without(metadata.labels, labels), ...marks.labels },
    annotations: { ...without(metadata.annotations, [...annotations, DISTRIBUTED_KEYS.key]), ...marks.annotations },
  };
}

function withHashcode({ hashcode }: DesiredCopy, { labels, annotations }: Marks): Marks {
  return { labels, annotations: { ...annotations, [HASHCODE]: hashcode } };
}

/** A new copy. One that replaces another keeps what others had added to that. */
export function draftOf(desired: DesiredCopy, namespace: string, replaced?: Copy): Draft {
  const others = replaced?.metadata.ownerReferences?.filter(({ controller }) => !controller) ?? [];
  const metadata = {
    namespace,
    name: desired.name,
    ...withHashcode(desired, marksOn(desired, replaced?.metadata ?? {})),
    ownerReferences: [controllerReference(DISTRIBUTIONS, desired.distribution), ...others],
  };
  return { metadata, ...desired.content };
}

function hasContent({ digests }: DesiredCopy, copy: Copy): boolean {
  return jsonEqual(copy.digests, digests);
}

/** The server lets no patch change a Secret's type, or the content of an immutable object. */
export function needsReplacing(desired: DesiredCopy, copy: Copy): boolean {
  const { type, immutable } = copy.digests;
  return type !== desired.digests.type || (immutable === true && !hasContent(desired, copy));
}

/**
 * The merge patch that makes the copy current, if it is not. The hashcode is written only along with new content, so a
 * copy that OpenKruise hashed in its own way is not rewritten for that.
 */
export function patchFor(desired: DesiredCopy, copy: Copy): object | undefined {
  const { labels, annotations } = copy.metadata;
  const marks = marksOn(desired, copy.metadata);
  const isStamped = hasContent(desired, copy) && annotations?.[HASHCODE] !== undefined;
  const values = (field: "data" | "binaryData"): object | undefined => {
    const changed = Object.keys(mergeDiff(copy.digests[field], desired.digests[field]) ?? {});
    return compact(Object.fromEntries(changed.map((key) => [key, entry(desired.content[field], key) ?? null])));
  };
  return compact({
    metadata: mergeDiff({ labels, annotations }, isStamped ? marks : withHashcode(desired, marks)),
    data: values("data"),
    binaryData: values("binaryData"),
    immutable: copy.digests.immutable ? undefined : desired.content.immutable,
  });
}

export function dryCreate(resource: Resource, draft: Content & { readonly metadata: DraftMeta }): ApiRequest {
  const path = pathOf(resource, { namespace: draft.metadata.namespace });
  const body = { apiVersion: apiVersionOf(resource), kind: resource.kind, ...draft };
  return { method: "POST", path, query: { dryRun: "All" }, body };
}

function dryRunFor(desired: DesiredCopy, copy: Copy): ApiRequest {
  const { resource, name } = desired;
  if (needsReplacing(desired, copy)) {
    // Under its own name the answer would only be that it exists.
    const draft = draftOf(desired, copy.metadata.namespace ?? "", copy);
    return dryCreate(resource, { ...draft, metadata: { ...draft.metadata, name: undefined, generateName: name } });
  }
  const [path, body] = [pathOf(resource, copy.metadata), patchFor(desired, copy)];
  return { method: "PATCH", path, query: { dryRun: "All" }, body, contentType: PATCH_TYPES.merge };
}

/**
 * Of copies that differ, those that the server would store just as they are, because a webhook changes what we write.
 * To write them again would never end. A copy whose hashcode is old has not had this content yet, and is not asked about.
 */
export function asServerWants(desired: DesiredCopy, differing: readonly Copy[], view: View): Set<Copy> {
  const written = differing.filter(({ metadata }) => metadata.annotations?.[HASHCODE] === desired.hashcode);
  const replies = view.ask(written.map((copy) => dryRunFor(desired, copy)));
  const essence = ({ metadata, digests }: Copy): unknown => [metadata.labels, metadata.annotations, digests];
  return new Set(
    written.filter((copy, i) => {
      const { code = 500, body } = replies[i] ?? {};
      return code < 300 && jsonEqual(essence(slimCopy(body as Whole)), essence(copy));
    }),
  );
}
