/** The one writer of pull secrets' copies. Its keys are the source Secrets. */

import { createHash } from "node:crypto";
import type { SecretReference } from "#api/images/node-image";
import type { ImagePullJob } from "#api/images/schema";
import { BATCH, COPY, referencesOf } from "#api/images/secrets";
import { compareText } from "#kube/json";
import { addressOf, byName, isSubdomain, isTerminating, keyOf, type Secret } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { SECRETS } from "#kube/resource";
import { type Action, type ActionType, act, create, patch, remove } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { type Plan, type PlanContext, type Wait, waitReason } from "#runtime/plan";
import { type Index, readLive, type View } from "#runtime/view";
import { imagePullJobSource } from "#workload/sources";
import { ENDS_BY_ITSELF } from "#workload/status/wait-reasons";
import { agentNamespace, agentSecretSource, isRunning } from "./sources.ts";

const COPY_SECRET: ActionType = { what: "copy Secret", failed: "FailedCopySecret" };
const UPDATE_COPY: ActionType = { what: "update the copy of Secret", failed: "FailedCopySecret" };
const DELETE_COPIED_SECRET: ActionType = { what: "delete copied Secret" };
const COPYING_SECRET = waitReason("CopyingSecret", ENDS_BY_ITSELF);
const TOO_MANY_PULL_SECRETS = waitReason("TooManyPullSecrets", "list fewer");
const MISSING_PULL_SECRET = waitReason("MissingPullSecret", "create that Secret");

/** Users' Secrets are read rather than watched, so the manager needs no right to list them. */
const POLL = 5000;
/** A job with more Secrets than this has each read more rarely, so that it costs no more requests. */
const POLLED_AT_FULL_RATE = 4;
/** A job waits for the copies of so many Secrets at a time. */
const MOST_AWAITED = 16;
const MOST_PULL_SECRETS = 256;

function secretsOf({ spec }: ImagePullJob): string[] {
  return (spec.pullSecrets ?? []).slice(0, MOST_PULL_SECRETS).filter(isSubdomain);
}

/** By the key of each Secret that a running job names. */
export const byNeededSecret: Index<ImagePullJob> = (job) => {
  const { namespace } = job.metadata;
  if (!isRunning(job)) return [];
  return secretsOf(job).map((name) => keyOf({ namespace, name }));
};

export const bySource: Index<Secret> = ({ metadata }) => {
  const key = metadata.annotations?.[COPY.source];
  return key ? [key] : [];
};

export const byReference: Index<Secret> = (secret) => (bySource(secret).length > 0 ? referencesOf(secret) : []);

/** A service account's token is no registry credential, and the server would delete a copy of it at once. */
function readSource(view: View, key: string): Secret | undefined {
  const secret = readLive(view, SECRETS, addressOf(key));
  return secret?.type === "kubernetes.io/service-account-token" ? undefined : secret;
}

function copiesFor(view: View, job: ImagePullJob, key: string): Secret[] {
  return view.find(agentSecretSource, bySource, key).filter((copy) => referencesOf(copy).includes(keyOf(job.metadata)));
}

/** The job's Secrets as a NodeImage names them, as far as agents can read them by now. */
export function secretReferences(context: Context, job: ImagePullJob): SecretReference[] {
  const { view } = context;
  const namespace = agentNamespace(context);
  if (job.metadata.namespace === namespace)
    return (job.spec.pullSecrets ?? []).flatMap((name) =>
      view.get(agentSecretSource, { namespace, name }) ? [{ namespace, name }] : [],
    );
  return byNeededSecret(job)
    .flatMap((key) => copiesFor(view, job, key))
    .map(({ metadata: { name } }) => ({ namespace, name, mode: BATCH }));
}

export function mergeReferences(...lists: readonly (readonly SecretReference[] | undefined)[]): SecretReference[] {
  return [...new Map(lists.flatMap((list) => list ?? []).map((each) => [keyOf(each), each])).values()];
}

/** A missing Secret only gets a warning. One that exists and has not been copied yet holds the job up. */
export function secretWaits(context: Context, job: ImagePullJob): Wait[] {
  const { view } = context;
  const { namespace } = job.metadata;
  const isReadable = (name: string): boolean =>
    namespace === agentNamespace(context)
      ? view.get(agentSecretSource, { namespace, name }) !== undefined
      : copiesFor(view, job, keyOf({ namespace, name })).length > 0;
  const awaited = secretsOf(job)
    .filter((name) => !isReadable(name))
    .slice(0, MOST_AWAITED);
  const waits = awaited.flatMap((name): Wait[] => {
    if (readSource(view, keyOf({ namespace, name }))) {
      const message = `Secret ${name} is not yet in namespace ${agentNamespace(context)}, where node agents read it`;
      return [{ reason: COPYING_SECRET, subject: name, message }];
    }
    const message = `there is no pull secret ${name}; nodes pull without it`;
    return [{ reason: MISSING_PULL_SECRET, subject: name, message, event: "Warning", passive: true }];
  });
  const message = `only the first ${MOST_PULL_SECRETS} of spec.pullSecrets are used`;
  const tooMany = (job.spec.pullSecrets?.length ?? 0) > MOST_PULL_SECRETS;
  return tooMany ? [...waits, { reason: TOO_MANY_PULL_SECRETS, message, event: "Warning", passive: true }] : waits;
}

function freeName(view: View, namespace: string, key: string): string {
  const stem = addressOf(key)
    .name.slice(0, 246)
    .replace(/[.-]+$/, "");
  for (let salt = 0; ; salt++) {
    const name = `${stem}-${createHash("sha256").update(`${key}/${salt}`).digest("hex").slice(0, 6)}`;
    if (!view.get(agentSecretSource, { namespace, name })) return name;
  }
}

function discard(copy: Secret, reason: string): Action[] {
  const write = remove(SECRETS, copy);
  return isTerminating(copy) ? [] : [act(DELETE_COPIED_SECRET, copy.metadata.name, reason, write)];
}

export function planCopy(key: string, context: PlanContext): Plan {
  const { view, now } = context;
  const namespace = agentNamespace(context);
  // Agents read a Secret of their own namespace directly.
  const jobs = addressOf(key).namespace === namespace ? [] : view.find(imagePullJobSource, byNeededSecret, key);
  const copies = view.find(agentSecretSource, bySource, key).toSorted(byName);
  const [job] = jobs;
  if (!job) return { actions: copies.flatMap((copy) => discard(copy, "no running job uses it")) };
  const original = readSource(view, key);
  const fewest = Math.min(...jobs.map((each) => secretsOf(each).length));
  const wakeAt = now + POLL * Math.ceil(fewest / POLLED_AT_FULL_RATE);
  if (!original) return { actions: copies.flatMap((copy) => discard(copy, `Secret ${key} has gone`)), wakeAt };
  const { type, data, metadata } = original;
  const references = jobs
    .map((each) => keyOf(each.metadata))
    .sort(compareText)
    .join(",");
  const annotations = {
    ...metadata.annotations,
    [COPY.source]: key,
    [COPY.references]: references,
    [COPY.mode]: BATCH,
  };
  const wanted = { metadata: { labels: metadata.labels, annotations }, data };
  const kept = copies.find((copy) => copy.type === type && !isTerminating(copy));
  const actions = copies.flatMap((copy) => (copy === kept ? [] : discard(copy, `Secret ${key} has another copy`)));
  const reason = `jobs ${references} need it`;
  if (kept) {
    const { labels, annotations: present } = kept.metadata;
    const change = mergeDiff({ metadata: { labels, annotations: present }, data: kept.data }, wanted);
    if (change) actions.push(act(UPDATE_COPY, key, reason, patch(SECRETS, kept, change)));
  } else {
    const address = { namespace, name: freeName(view, namespace, key) };
    const copy = { ...wanted, type, metadata: { ...wanted.metadata, ...address } };
    actions.push(act(COPY_SECRET, key, reason, create(SECRETS, copy)));
  }
  return { owner: { resource: imagePullJobSource.resource, object: job }, actions, wakeAt };
}
