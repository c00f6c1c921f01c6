/** A node's NodeImage: its existence, its labels, and the removal of what nobody needs any more. */
import type { ImageEntry, NodeImage, SecretReference, Tag } from "#api/images/node-image";
import { anyStatusOf, DEADLINE_MESSAGE, NODE_IMAGES, statusOf, summarize } from "#api/images/node-image";
import { imageName } from "#api/images/reference";
import type { ImagePullJob } from "#api/images/schema";
import { BATCH, jobOwners } from "#api/images/secrets";
import { compact } from "#kube/json";
import { entry, isSubdomain, isTerminating, keyOf, timestamp } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { SECRETS } from "#kube/resource";
import { parseDuration } from "#kube/time";
import { type ActionType, act, create, patch, remove, type Write } from "#runtime/actions";
import type { Flag } from "#runtime/context";
import { earliest, type Plan, type PlanContext } from "#runtime/plan";
import type { Effect } from "#runtime/telemetry/effects";
import { readLive, type View } from "#runtime/view";
import { isAgentless } from "#workload/agent/nodes";
import { type CachedNode, imagePullJobSource, nodeSource } from "#workload/sources";
import { pullFailed } from "./events.ts";
import { mergeReferences, secretReferences } from "./secrets.ts";
import { agentNamespace, agentSecretSource, isRunning, nodeImageSource, ranOutOfTime } from "./sources.ts";

const CREATE_NODE_IMAGE: ActionType = { what: "create NodeImage" };
const DELETE_NODE_IMAGE: ActionType = { what: "delete NodeImage" };
const TIDY_NODE_IMAGE: ActionType = { what: "tidy NodeImage" };
const FAKE = "apps.kruise.io/fake-nodeimage";
const AGENT_TIMEOUT = 600_000;

export const CREATION_DELAY: Flag = {
  name: "nodeimage-creation-delay",
  description: "how long a node must have been Ready before it gets a NodeImage",
  default: "30s",
};

function jobOf(view: View, owner: { namespace?: string; name?: string; uid?: string }): ImagePullJob | undefined {
  const job = view.get(imagePullJobSource, owner);
  return job && job.metadata.uid === owner.uid && !isTerminating(job) ? job : undefined;
}

function jobsOf(view: View, tag: Tag): ImagePullJob[] {
  return jobOwners(tag).flatMap((owner) => jobOf(view, owner) ?? []);
}

/** When the tag expires. A job that will complete counts its tags, so they stay until it has. */
function expiryOf(view: View, node: NodeImage, key: string, tag: Tag): number | undefined {
  const completed = statusOf(node, key, tag)?.completionTime;
  const ttl = tag.pullPolicy?.ttlSecondsAfterFinished;
  const held = jobsOf(view, tag).some((job) => isRunning(job) && job.spec.completionPolicy?.type !== "Never");
  return completed && ttl !== undefined && !held ? Date.parse(completed) + ttl * 1000 : undefined;
}

function keptTag(node: NodeImage, key: string, tag: Tag, { view, now }: PlanContext): Tag[] {
  if (now >= (expiryOf(view, node, key, tag) ?? Infinity)) return [];
  if (!tag.ownerReferences?.length) return [tag];
  const gone = jobOwners(tag).filter((owner) => !jobOf(view, owner));
  const ownerReferences = tag.ownerReferences.filter((owner) => !gone.includes(owner));
  const jobs = jobsOf(view, tag);
  const abandoned =
    !statusOf(node, key, tag)?.completionTime &&
    jobs.length === ownerReferences.length &&
    !jobs.some(isRunning) &&
    jobs.some(ranOutOfTime);
  return ownerReferences.length === 0 || abandoned ? [] : [{ ...tag, ownerReferences }];
}

function exists(context: PlanContext, { namespace = agentNamespace(context), name = "" }: SecretReference): boolean {
  const { view } = context;
  if (!isSubdomain(namespace) || !isSubdomain(name)) return false;
  const address = { namespace, name };
  return (view.get(agentSecretSource, address) ?? readLive(view, SECRETS, address)) !== undefined;
}

function keptImage(node: NodeImage, key: string, image: ImageEntry, context: PlanContext): ImageEntry | undefined {
  const { view } = context;
  const tags = image.tags.flatMap((tag) => keptTag(node, key, tag, context));
  const needed = tags
    .flatMap((tag) => jobsOf(view, tag).filter(isRunning))
    .flatMap((job) => secretReferences(context, job));
  const stays = (each: SecretReference): boolean =>
    each.mode === BATCH ? needed.some((other) => keyOf(other) === keyOf(each)) : exists(context, each);
  const pullSecrets = mergeReferences(image.pullSecrets?.filter(stays), needed);
  return tags.length > 0
    ? { ...image, tags, pullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined }
    : undefined;
}

/** When the manager gives up on an agent that has not finished with the tag, and why. */
function overdue(node: NodeImage, key: string, tag: Tag): { at: number; message: string } | undefined {
  const status = statusOf(node, key, tag);
  const at = Date.parse(tag.createdAt ?? "") + AGENT_TIMEOUT;
  const deadline = tag.pullPolicy?.activeDeadlineSeconds;
  if (status?.completionTime || Number.isNaN(at)) return undefined;
  if (!status) return { at, message: "node has not responded for a long time" };
  return deadline === undefined ? undefined : { at: at + deadline * 1000, message: DEADLINE_MESSAGE };
}

/** The status is the agent's. The manager writes it only to fail a tag, or to drop one that has left the spec. */
function planStatus(node: NodeImage, now: number): Pick<Plan, "status" | "effects"> {
  const effects: Effect[] = [];
  const status = summarize(node, (key, tag) => {
    const late = overdue(node, key, tag);
    if (!late || now < late.at) return anyStatusOf(node, key, tag.tag);
    effects.push(...pullFailed(node, tag, imageName({ key, tag: tag.tag }), late.message));
    const ended = { phase: "Failed", completionTime: timestamp(now), message: late.message };
    return { ...statusOf(node, key, tag), tag: tag.tag, version: tag.version, ...ended };
  });
  const left = Object.entries(node.status?.imageStatuses ?? {}).some(([key, { tags }]) =>
    tags.some(({ tag }) => !entry(node.spec?.images, key)?.tags.some((each) => each.tag === tag)),
  );
  return effects.length > 0 || left ? { status, effects } : {};
}

function syncNodeImage(stored: NodeImage, node: CachedNode | undefined, context: PlanContext): Plan {
  const { view, now } = context;
  const entries = Object.entries(stored.spec?.images ?? {});
  const images = Object.fromEntries(entries.map(([key, image]) => [key, keptImage(stored, key, image, context)]));
  const labels = node && mergeDiff(stored.metadata.labels, node.metadata.labels);
  const tidied = mergeDiff(stored.spec?.images, images);
  const change = compact({ metadata: labels && { labels }, spec: tidied && { images: tidied } });
  const reason = tidied ? "some of its tags, owners or Secrets are out of date" : "its node's labels have changed";
  const times = entries.flatMap(([key, { tags }]) =>
    tags.flatMap((tag) => [expiryOf(view, stored, key, tag), overdue(stored, key, tag)?.at]),
  );
  const subject = stored.metadata.name;
  return {
    owner: { resource: NODE_IMAGES, object: stored },
    ...planStatus(stored, now),
    actions: change ? [act(TIDY_NODE_IMAGE, subject, reason, patch(NODE_IMAGES, stored, change))] : [],
    wakeAt: earliest(times.filter((time) => time !== undefined && time > now)),
  };
}

export function planNodeImage(name: string, context: PlanContext): Plan {
  const { view, now, flags } = context;
  const found = view.get(nodeSource, { name });
  const node = found && !isTerminating(found) && !isAgentless(found) ? found : undefined;
  const stored = view.get(nodeImageSource, { name });
  const doing = (type: ActionType, reason: string, write: Write): Plan => ({
    actions: [act(type, name, reason, write)],
  });
  if (stored && isTerminating(stored)) return {};
  if (stored && entry(stored.metadata.labels, FAKE) !== undefined) return syncNodeImage(stored, undefined, context);
  if (stored && node) return syncNodeImage(stored, node, context);
  if (stored) return doing(DELETE_NODE_IMAGE, "there is no such node with an agent", remove(NODE_IMAGES, stored));
  if (node?.readySince === undefined) return {};
  const wakeAt = node.readySince + (parseDuration(String(flags[CREATION_DELAY.name])) ?? 30_000);
  if (now < wakeAt) return { wakeAt };
  const object = { metadata: { name, labels: node.metadata.labels }, spec: {} };
  return doing(CREATE_NODE_IMAGE, "the node is ready", create(NODE_IMAGES, object));
}
