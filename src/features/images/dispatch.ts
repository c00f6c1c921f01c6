/** How a job asks one node for its image. */
import { IMAGE_PULL_JOBS, NODE_IMAGES } from "../../api/images/kind.ts";
import { anyStatusOf, type NodeImage, type SecretReference, type Tag } from "../../api/images/node-image.ts";
import { type Filed, imageName } from "../../api/images/reference.ts";
import type { ImagePullJob } from "../../api/images/schema.ts";
import { DEFAULT_BACKOFF_LIMIT, DEFAULT_PULL_TIMEOUT } from "../../api/images/validate.ts";
import { compareText } from "../../kube/json.ts";
import { entry, timestamp } from "../../kube/meta.ts";
import { mergeDiff } from "../../kube/patch.ts";
import { apiVersionOf } from "../../kube/resource.ts";
import type { Context, Flag } from "../../runtime/feature.ts";
import { type Action, patch } from "../../runtime/plan.ts";
import { mergeReferences } from "./secrets.ts";

type Policy = NonNullable<Tag["pullPolicy"]>;

const LARGEST_INT32 = 2 ** 31 - 1;

export const TAG_TTL: Flag = {
  name: "default-ttlseconds-for-always-nodeimage",
  description: "seconds that a NodeImage keeps a tag beyond what its job needs",
  default: 300,
};

function policyOf({ spec }: ImagePullJob, { flags, random }: Context): Policy {
  const { timeoutSeconds = DEFAULT_PULL_TIMEOUT, backoffLimit = DEFAULT_BACKOFF_LIMIT } = spec.pullPolicy ?? {};
  const { type, activeDeadlineSeconds, ttlSecondsAfterFinished } = spec.completionPolicy ?? {};
  const attempts = { timeoutSeconds, backoffLimit };
  // The tag's expiry is what makes a job that never ends pull again. The spread keeps nodes from doing so together.
  if (type === "Never") {
    const day = 86_400 - 600 + Math.floor(random() * 1200);
    return { ...attempts, ttlSecondsAfterFinished: day, activeDeadlineSeconds: Math.max(1800, timeoutSeconds) };
  }
  const needed = ttlSecondsAfterFinished ?? activeDeadlineSeconds ?? Math.max(timeoutSeconds * backoffLimit, 0);
  const spare = Math.floor(Number(flags[TAG_TTL.name] ?? TAG_TTL.default) + random() * 300);
  return { ...attempts, activeDeadlineSeconds, ttlSecondsAfterFinished: Math.min(needed + spare, LARGEST_INT32) };
}

function mostGenerous(a: Policy, b: Policy): Policy {
  const larger = (name: keyof Policy): number => Math.max(a[name] ?? 0, b[name] ?? 0);
  const bounded = a.activeDeadlineSeconds !== undefined && b.activeDeadlineSeconds !== undefined;
  return {
    timeoutSeconds: larger("timeoutSeconds"),
    backoffLimit: larger("backoffLimit"),
    ttlSecondsAfterFinished: larger("ttlSecondsAfterFinished"),
    activeDeadlineSeconds: bounded ? larger("activeDeadlineSeconds") : undefined,
  };
}

export function tagOn(node: NodeImage, { key, tag }: Filed): Tag | undefined {
  return entry(node.spec?.images, key)?.tags.find((each) => each.tag === tag);
}

export interface Order {
  readonly job: ImagePullJob;
  readonly image: Filed;
  readonly secrets: readonly SecretReference[];
}

/** Jobs share a NodeImage's lists, so the write is guarded by version. */
export function dispatch({ job, image, secrets }: Order, node: NodeImage, context: Context): Action {
  const { namespace, name, uid } = job.metadata;
  const [before, old] = [entry(node.spec?.images, image.key), tagOn(node, image)];
  const previous = old ?? anyStatusOf(node, image.key, image.tag);
  const owner = { apiVersion: apiVersionOf(IMAGE_PULL_JOBS), kind: IMAGE_PULL_JOBS.kind, namespace, name, uid };
  const policy = policyOf(job, context);
  const tag: Tag = {
    tag: image.tag,
    version: previous ? (previous.version ?? 0) + 1 : 0,
    createdAt: timestamp(context.now),
    imagePullPolicy: job.spec.imagePullPolicy,
    pullPolicy: old?.pullPolicy ? mostGenerous(old.pullPolicy, policy) : policy,
    ownerReferences: [...(old?.ownerReferences ?? []), owner],
  };
  const pullSecrets = mergeReferences(before?.pullSecrets, secrets);
  const after = {
    tags: [...(before?.tags ?? []).filter((each) => each !== old), tag].sort((a, b) => compareText(a.tag, b.tag)),
    pullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined,
    sandboxConfig: job.spec.sandboxConfig,
  };
  return {
    what: "start the pull on node",
    subject: node.metadata.name,
    reason: `it is its turn to pull ${imageName(image)}`,
    writes: [patch(NODE_IMAGES, node, { spec: { images: { [image.key]: mergeDiff(before, after) } } })],
    events: { failed: "FailedStartPull" },
  };
}
