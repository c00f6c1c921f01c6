/** Adds each job's image to the NodeImages of its next nodes, within the job's parallelism. */
import type { NodeImage, SecretReference, Tag } from "#api/images/node-image";
import { anyStatusOf, NODE_IMAGES, statusOf } from "#api/images/node-image";
import { type Filed, fileImage, imageName } from "#api/images/reference";
import { IMAGE_PULL_JOBS, type ImagePullJob } from "#api/images/schema";
import { DEFAULT_BACKOFF_LIMIT, DEFAULT_PULL_TIMEOUT, parallelismOf } from "#api/images/validate";
import { LARGEST_INT32 } from "#kube/int-or-percent";
import { compareText } from "#kube/json";
import { entry, timestamp } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { apiVersionOf } from "#kube/resource";
import { type Action, type ActionType, act, patch } from "#runtime/actions";
import type { Context, Flag } from "#runtime/context";
import type { Plan, PlanContext } from "#runtime/plan";
import { imagePullJobSource } from "#workload/sources";
import { mergeReferences, secretReferences, secretWaits } from "./secrets.ts";
import { isRunning } from "./sources.ts";
import { hasRoom, inPullOrder, stagesOf, tagOn } from "./targets.ts";

const START_PULL: ActionType = { what: "start pulling on node", failed: "FailedStartPull" };

type PullPolicy = NonNullable<Tag["pullPolicy"]>;

export const TAG_TTL: Flag = {
  name: "default-ttlseconds-for-always-nodeimage",
  description: "seconds that a NodeImage keeps a tag beyond what its job needs",
  default: 300,
};

function policyOf({ spec }: ImagePullJob, { flags, random }: Context): PullPolicy {
  const { timeoutSeconds = DEFAULT_PULL_TIMEOUT, backoffLimit = DEFAULT_BACKOFF_LIMIT } = spec.pullPolicy ?? {};
  const { type, activeDeadlineSeconds, ttlSecondsAfterFinished } = spec.completionPolicy ?? {};
  const attempts = { timeoutSeconds, backoffLimit };
  // A job of type Never pulls again when its tag expires. The jitter keeps nodes from all pulling at once.
  if (type === "Never") {
    const day = 86_400 - 600 + Math.floor(random() * 1200);
    return { ...attempts, ttlSecondsAfterFinished: day, activeDeadlineSeconds: Math.max(1800, timeoutSeconds) };
  }
  const needed = ttlSecondsAfterFinished ?? activeDeadlineSeconds ?? Math.max(timeoutSeconds * backoffLimit, 0);
  const spare = Math.floor(Number(flags[TAG_TTL.name] ?? TAG_TTL.default) + random() * 300);
  return { ...attempts, activeDeadlineSeconds, ttlSecondsAfterFinished: Math.min(needed + spare, LARGEST_INT32) };
}

function mostGenerous(a: PullPolicy, b: PullPolicy): PullPolicy {
  const larger = (name: keyof PullPolicy): number => Math.max(a[name] ?? 0, b[name] ?? 0);
  const bounded = a.activeDeadlineSeconds !== undefined && b.activeDeadlineSeconds !== undefined;
  return {
    timeoutSeconds: larger("timeoutSeconds"),
    backoffLimit: larger("backoffLimit"),
    ttlSecondsAfterFinished: larger("ttlSecondsAfterFinished"),
    activeDeadlineSeconds: bounded ? larger("activeDeadlineSeconds") : undefined,
  };
}

interface PullRequest {
  readonly job: ImagePullJob;
  readonly image: Filed;
  readonly secrets: readonly SecretReference[];
}

function withOrder(node: NodeImage, { job, image, secrets }: PullRequest, context: Context): NodeImage {
  const { namespace, name, uid } = job.metadata;
  const [before, old] = [entry(node.spec?.images, image.key), tagOn(node, image)];
  const previous = old ?? anyStatusOf(node, image.key, image.tag);
  const owner = { apiVersion: apiVersionOf(IMAGE_PULL_JOBS), kind: IMAGE_PULL_JOBS.kind, namespace, name, uid };
  const policy = policyOf(job, context);
  // A new version cancels the running pull. That pull's job would then find the outdated image and report success.
  const refreshing = old?.imagePullPolicy === "Always" && !statusOf(node, image.key, old)?.completionTime;
  const tag: Tag = {
    tag: image.tag,
    version: previous ? (previous.version ?? 0) + 1 : 0,
    createdAt: timestamp(context.now),
    imagePullPolicy: refreshing ? "Always" : job.spec.imagePullPolicy,
    pullPolicy: old?.pullPolicy ? mostGenerous(old.pullPolicy, policy) : policy,
    ownerReferences: [...(old?.ownerReferences ?? []), owner],
  };
  const pullSecrets = mergeReferences(before?.pullSecrets, secrets);
  const after = {
    tags: [...(before?.tags ?? []).filter((each) => each !== old), tag].sort((a, b) => compareText(a.tag, b.tag)),
    pullSecrets: pullSecrets.length > 0 ? pullSecrets : undefined,
    sandboxConfig: job.spec.sandboxConfig,
  };
  return { ...node, spec: { images: { ...node.spec?.images, [image.key]: after } } };
}

function dispatch(node: NodeImage, due: readonly PullRequest[], context: PlanContext): Action[] {
  const { failures, random } = context;
  const subject = node.metadata.name;
  // After a refusal the jobs go one by one, so that the one at fault cannot hold up the others.
  const refused = failures?.some((failure) => failure.subject === subject && failure.refused);
  const pick = refused ? Math.floor(random() * due.length) : 0;
  const orders = refused ? due.slice(pick, pick + 1) : due;
  const next = orders.reduce((sum, order) => (hasRoom(sum, order.image) ? withOrder(sum, order, context) : sum), node);
  const [first] = orders;
  if (!first) return [];
  const more = orders.length > 1 ? ` and ${orders.length - 1} more` : "";
  const write = patch(NODE_IMAGES, node, { spec: mergeDiff(node.spec, next.spec) });
  const action = act(START_PULL, subject, `it is its turn to pull ${imageName(first.image)}${more}`, write);
  return [{ ...action, eventsOn: { resource: IMAGE_PULL_JOBS, object: first.job } }];
}

/** One plan for all jobs: they share each NodeImage's lists, and would otherwise spend their time in conflicts. */
export function planDispatch(context: PlanContext): Plan {
  const { view, now } = context;
  const due = new Map<NodeImage, PullRequest[]>();
  let wakeAt: number | undefined;
  for (const job of view.all(imagePullJobSource)) {
    // A job that has started has its finalizer already.
    const image = isRunning(job) && job.status?.startTime ? fileImage(job.spec.image) : undefined;
    if (!image) continue;
    const { active, undispatched } = stagesOf(view, job, image);
    const slots = Math.max((parallelismOf(job.spec) ?? 1) - active.length, 0);
    const open = slots > 0 ? undispatched.filter((node) => hasRoom(node, image)) : [];
    const nodes = inPullOrder(view, job, open).slice(0, slots);
    if (nodes.length === 0) continue;
    // No watch tells of a Secret that is deleted before it is copied.
    if (secretWaits(context, job).some(({ passive }) => !passive)) wakeAt = now + 5000;
    else {
      const order = { job, image, secrets: secretReferences(context, job) };
      for (const node of nodes) due.set(node, [...(due.get(node) ?? []), order]);
    }
  }
  return { actions: [...due].flatMap(([node, orders]) => dispatch(node, orders, context)), wakeAt };
}
