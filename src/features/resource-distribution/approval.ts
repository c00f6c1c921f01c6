/**
 * Proof that admission checked a distribution's author. One may have been stored while no webhook served the kind, with
 * any spec, annotations and status, so the proof is a signature under a key that only the manager reads.
 */
import { createHmac, randomBytes } from "node:crypto";
import { textOf } from "#api/metadata/reader";
import { APPROVAL, COPY_FROM } from "#api/resource-distribution/keys";
import type { Distribution } from "#api/resource-distribution/schema";
import { sortedJson } from "#kube/json";
import { SECRETS } from "#kube/resource";
import { type ActionType, actOn, create, remove } from "#runtime/actions";
import type { Context } from "#runtime/context";
import type { Followed, Plan } from "#runtime/plan";
import { readLive } from "#runtime/view";

export const KEY_SECRET = "trimtab-distribution-key";

const CREATE_KEY: ActionType = { what: "create" };
const DELETE_KEY: ActionType = { what: "delete" };

export function approveCommand(name: string): string {
  return `kubectl annotate resourcedistribution ${name} --overwrite ${APPROVAL}=renew`;
}

export function keyAddress({ namespace }: Context): Followed {
  return { resource: SECRETS, namespace, name: KEY_SECRET };
}

/** OpenKruise lets a distribution plant a Secret of this name. Its author could choose the data, but not learn the UID. */
export function readKey(context: Context): string | undefined {
  const secret = readLive(context.view, SECRETS, keyAddress(context));
  return secret?.data?.key ? `${secret.data.key} ${secret.metadata.uid}` : undefined;
}

export function planKey(context: Context): Plan {
  const follows = [keyAddress(context)];
  const stored = readLive(context.view, SECRETS, keyAddress(context));
  if (stored?.data?.key) return { follows };
  if (stored) return { follows, actions: [actOn(DELETE_KEY, "it holds no key", remove(SECRETS, stored))] };
  // The context's random numbers can be predicted. No decision depends on the key's value.
  const data = { key: randomBytes(32).toString("base64") };
  const secret = { metadata: { namespace: context.namespace, name: KEY_SECRET }, immutable: true, data };
  return { follows, actions: [actOn(CREATE_KEY, "approvals are signed with it", create(SECRETS, secret))] };
}

/** `purpose` keeps a signature of one sort from passing for another. */
export function sign(key: string, purpose: "approval" | "content", value: unknown): string {
  return createHmac("sha256", key)
    .update(sortedJson([purpose, value]))
    .digest("hex");
}

/** All that decides what is read and written. Stored approvals cover exactly this, so its form may never change. */
export function requestOf({ metadata, spec }: Distribution): unknown {
  return { spec, copyFrom: textOf(COPY_FROM, metadata) };
}

export function approvalFor(distribution: Distribution, key: string): string {
  return sign(key, "approval", requestOf(distribution));
}

export function approvalOn({ metadata }: Distribution): string | undefined {
  return metadata.annotations?.[APPROVAL];
}

/** Only with a source can a distribution do more than OpenKruise let its author do. */
export function needsApproval({ metadata }: Distribution): boolean {
  return textOf(COPY_FROM, metadata) !== undefined;
}

export function isApproved(distribution: Distribution, key: string): boolean {
  return approvalOn(distribution) === approvalFor(distribution, key);
}
