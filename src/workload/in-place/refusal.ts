/** A pod's record that the server will not change its containers. With it, later passes and `trimtab why` need not ask again. */
import { ANNOTATION } from "#api/keys";
import { UPDATE_REFUSED } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import { timestamp } from "#kube/objects";
import { backoff } from "#kube/time";
import type { Pod } from "../pod/pod.ts";
import type { InPlaceChanges } from "./verdict.ts";

const LONGEST_MESSAGE = 500;
/** A quota or a policy may change, so a refused dry run is repeated a few times, over about three hours. */
const RETRY = { first: 10_000, times: 10 };

export type ContainerChanges = Pick<InPlaceChanges, "images" | "resources">;

/** It holds the resources that were refused, or else the images. */
export interface UpdateRefusal extends ContainerChanges {
  /** The hash of the revision that asked for the change. */
  readonly revision: string;
  /** The server's words. */
  readonly message: string;
  /** How many dry runs have been refused. */
  readonly tries: number;
  /** Absent once no further dry run is to be made. */
  readonly retryAt?: number;
}

/** A malformed record counts as none, which costs one dry run. */
export function readRefusal({ metadata }: Pod): UpdateRefusal | undefined {
  const written = read(UPDATE_REFUSED, metadata);
  if (!written?.resources && !written?.images) return undefined;
  const { revision, message, images, resources, tries = -1, retryAt = "" } = written;
  return {
    ...(resources ? { resources } : { images }),
    revision,
    message: message.slice(0, LONGEST_MESSAGE),
    tries: tries >= 0 ? tries : RETRY.times,
    retryAt: Date.parse(retryAt) || undefined,
  };
}

/** Why the pod cannot be changed for this revision, or with none for any, if the server has said so. */
export function whyRefused(pod: Pod, revision?: string): string | undefined {
  const refusal = readRefusal(pod);
  if (!refusal || refusal.revision !== (revision ?? refusal.revision)) return undefined;
  return `the server refused ${refusal.resources ? "to resize it" : "its new image"}: ${refusal.message}`;
}

/** The part of a patch that stores the refusal. A `final` one is not tried again. */
export function recordRefusal(refusal: Omit<UpdateRefusal, "retryAt">, final: boolean, now: number): object {
  const { message, tries } = refusal;
  const retryAt = final || tries > RETRY.times ? undefined : timestamp(now + backoff(tries - 1, RETRY.first, Infinity));
  // Validation errors can quote a whole pod spec on further lines, with its env values.
  const firstLine = (message.split("\n")[0] ?? "").slice(0, LONGEST_MESSAGE);
  const text = JSON.stringify({ ...refusal, message: firstLine, retryAt });
  return { metadata: { annotations: { [ANNOTATION.updateRefused]: text } } };
}

/** The part of a patch that removes the record, if the pod has one. */
export function forgetRefusal({ metadata }: Pod): object | undefined {
  const recorded = metadata.annotations?.[ANNOTATION.updateRefused] !== undefined;
  return recorded ? { metadata: { annotations: { [ANNOTATION.updateRefused]: null } } } : undefined;
}
