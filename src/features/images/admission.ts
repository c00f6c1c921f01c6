import { imageListPullJobKind, imagePullJobKind, nodeImageKind } from "#api/images/kind";
import type { NodeImage, Tag } from "#api/images/node-image";
import type { ImageListPullJob, ImagePullJob } from "#api/images/schema";
import {
  DEFAULT_BACKOFF_LIMIT,
  DEFAULT_PULL_TIMEOUT,
  listJobProblems,
  pullJobProblems,
  withPullDefaults,
} from "#api/images/validate";
import { compareText, jsonEqual } from "#kube/json";
import { type KubeObject, timestamp } from "#kube/objects";
import { combinePatches } from "#kube/patch";
import { duplicates, ifNegative, invalid, type Problem, problemsOf, required } from "#kube/problem";
import { type KindRules, type Webhook, webhooksOf } from "#runtime/admission/webhook";
import { guarded } from "#workload/agent/admission";

export const MOST_REPOSITORIES = 256;
export const JOB_FINALIZER = "apps.kruise.io/deletion-protection";

function withTagDefaults(tag: Tag, now: number): Tag {
  const { timeoutSeconds = DEFAULT_PULL_TIMEOUT, backoffLimit = DEFAULT_BACKOFF_LIMIT } = tag.pullPolicy ?? {};
  return {
    ...tag,
    createdAt: tag.createdAt ?? timestamp(now),
    pullPolicy: { ...tag.pullPolicy, timeoutSeconds, backoffLimit },
  };
}

function tagProblems(field: string, { tag, version, pullPolicy }: Tag): Problem[] {
  return problemsOf(
    !tag && required(`${field}.tag`),
    ifNegative(`${field}.version`, version),
    pullPolicy?.ttlSecondsAfterFinished === undefined && required(`${field}.pullPolicy.ttlSecondsAfterFinished`),
  );
}

function nodeImageProblems({ spec }: NodeImage): Problem[] {
  const images = Object.entries(spec?.images ?? {});
  if (images.length > MOST_REPOSITORIES)
    return [invalid("spec.images", images.length, `at most ${MOST_REPOSITORIES} repositories`)];
  return images.flatMap(([key, { tags }]) =>
    problemsOf(
      !key && invalid("spec.images", key, "a repository needs a name"),
      duplicates(`spec.images[${key}].tags`, tags, ({ tag }) => tag),
      tags.flatMap((tag, i) => tagProblems(`spec.images[${key}].tags[${i}]`, tag)),
    ),
  );
}

const nodeImageRules: KindRules<NodeImage> = {
  refusesAsBadRequest: true,
  defaults({ object }, { now }) {
    if (!object.spec?.images) return object;
    const images = Object.entries(object.spec.images).map(([key, image]) => {
      const tags = image.tags.map((tag) => withTagDefaults(tag, now)).sort((a, b) => compareText(a.tag, b.tag));
      return [key, { ...image, tags }] as const;
    });
    return { ...object, spec: { images: Object.fromEntries(images) } };
  },
  validate: ({ object }) => ({ problems: nodeImageProblems(object) }),
};

export function withJobDefaults(spec: ImagePullJob["spec"]): ImagePullJob["spec"] {
  return { ...withPullDefaults(spec), imagePullPolicy: spec.imagePullPolicy || "IfNotPresent" };
}

// An edit of the metadata alone passes, whatever an earlier release admitted.
const jobRules: KindRules<ImagePullJob> = {
  refusesAsBadRequest: true,
  defaults({ object, old, version }) {
    const { finalizers = [] } = object.metadata;
    const protect = !old && version === "v1alpha1" && !finalizers.includes(JOB_FINALIZER);
    const metadata = protect ? { ...object.metadata, finalizers: [...finalizers, JOB_FINALIZER] } : object.metadata;
    return { ...object, metadata, spec: withJobDefaults(object.spec) };
  },
  validate: ({ object: { spec }, old }) => ({
    problems: old && jsonEqual(spec, withJobDefaults(old.spec)) ? [] : pullJobProblems(spec),
  }),
};

const listJobRules: KindRules<ImageListPullJob> = {
  refusesAsBadRequest: true,
  defaults: ({ object }) => ({ ...object, spec: withPullDefaults(object.spec) }),
  validate: ({ object: { spec }, old }) => ({
    problems: old && jsonEqual(spec, withPullDefaults(old.spec)) ? [] : listJobProblems(spec),
  }),
};

function changedSecrets(old: KubeObject, next: KubeObject): string | undefined {
  const [before, after] = [old, next].map((job) => (job as Partial<ImagePullJob>).spec?.pullSecrets ?? []);
  return jsonEqual(before, after) ? undefined : "spec.pullSecrets: Forbidden: it cannot change";
}

/** Fill in the required parts of the schema that users may leave out, because rules see only objects that fit it. */
function filling(spec: object, webhooks: readonly Webhook[]): Webhook[] {
  return webhooks.map((webhook) => ({
    ...webhook,
    review(request, context) {
      const object = request.object && Object.assign({}, request.object, combinePatches({ spec }, request.object));
      return webhook.review({ ...request, object }, context);
    },
  }));
}

const NO_POLICY = { completionPolicy: {} };

export const WEBHOOKS: readonly Webhook[] = [
  ...guarded(filling({}, webhooksOf(nodeImageKind, nodeImageRules)), ["KruiseDaemon"]),
  ...guarded(
    filling(NO_POLICY, webhooksOf(imagePullJobKind, jobRules)),
    ["KruiseDaemon", "ImagePullJobGate"],
    changedSecrets,
  ),
  ...guarded(filling(NO_POLICY, webhooksOf(imageListPullJobKind, listJobRules)), ["KruiseDaemon", "ImagePullJobGate"]),
];
