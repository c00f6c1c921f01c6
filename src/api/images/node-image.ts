import { entry, type KubeObject } from "#kube/objects";
import { resource } from "#kube/resource";
import type { TypeOf } from "../fields.ts";
import { integer, list, mapOf, object, optional, text, time } from "../schema.ts";
import { attemptFields, sandboxConfigSchema } from "./schema.ts";

const tagSchema = object("One tag or digest to pull.", {
  tag: text("The tag, or a digest such as sha256:…."),
  version: optional(integer("Raise it to pull again.", "int64")),
  createdAt: optional(time("When this version was asked for.")),
  imagePullPolicy: optional(text("IfNotPresent skips an image that the node has. Always, or none, pulls it.")),
  pullPolicy: optional(
    object("Limits on the pull.", {
      ...attemptFields,
      activeDeadlineSeconds: optional(integer("Seconds allowed for all attempts together.", "int64")),
      ttlSecondsAfterFinished: optional(integer("Seconds after the pull at which this entry is removed. Required.")),
    }),
  ),
  ownerReferences: optional(
    list(
      "Who asked for it. The entry goes with the last ImagePullJob among them.",
      object("One owner.", {
        apiVersion: optional(text()),
        kind: optional(text()),
        namespace: optional(text()),
        name: optional(text()),
        uid: optional(text()),
        resourceVersion: optional(text()),
        fieldPath: optional(text()),
      }),
    ),
  ),
});

const secretFields = {
  namespace: optional(text("The Secret's namespace, which the node agent must be allowed to read.")),
  name: optional(text("The Secret's name.")),
};

const secretSchema = object("One Secret.", {
  ...secretFields,
  mode: optional(text("batch, for a copy that ImagePullJobs share.")),
});

const imageSchema = object("One repository.", {
  tags: list("What to pull from it.", tagSchema),
  pullSecrets: optional(list("Secrets with credentials for it.", secretSchema)),
  sandboxConfig: optional(sandboxConfigSchema),
});

const SPEC = "The images that the node should pull.";
const IMAGES = "By repository, such as nginx or example.com/team/app. At most 256.";

export const nodeImageSpecSchema = object(SPEC, { images: optional(mapOf(IMAGES, imageSchema)) });

export const alphaNodeImageSpecSchema = object(SPEC, {
  images: optional(
    mapOf(
      IMAGES,
      object("One repository.", {
        ...imageSchema.properties,
        pullSecrets: optional(list("Secrets with credentials for it.", object("One Secret.", secretFields))),
      }),
    ),
  ),
});

const tagStatusSchema = object("The pull of one tag.", {
  tag: text("The tag or digest."),
  version: optional(integer("The version that this is about.", "int64")),
  phase: text("Waiting, Pulling, Succeeded or Failed."),
  progress: optional(integer("100 once the image is there.")),
  startTime: optional(time("When the first attempt began.")),
  completionTime: optional(time("When it succeeded or failed for good.")),
  imageID: optional(text("The repository and the runtime's ID of the image.")),
  message: optional(text("The last error.")),
});

export const nodeImageStatusSchema = object("What the node has pulled.", {
  desired: integer("Tags in the spec."),
  waiting: optional(integer("Tags that wait for their turn.")),
  pulling: optional(integer("Tags that are being pulled.")),
  succeeded: optional(integer("Tags that the node has.")),
  failed: optional(integer("Tags that could not be pulled.")),
  imageStatuses: optional(
    mapOf("By repository.", object("One repository.", { tags: list("Its tags.", tagStatusSchema) })),
  ),
  firstSyncStatus: optional(
    object("Never set.", { status: optional(text()), message: optional(text()), syncAt: optional(time("Never set.")) }),
  ),
});

export type Tag = TypeOf<typeof tagSchema>;
export type TagStatus = TypeOf<typeof tagStatusSchema>;
export type SecretReference = TypeOf<typeof secretSchema>;
export type ImageEntry = TypeOf<typeof imageSchema>;
export type NodeImageStatus = TypeOf<typeof nodeImageStatusSchema>;

export interface NodeImage extends KubeObject {
  readonly spec?: TypeOf<typeof nodeImageSpecSchema>;
  readonly status?: NodeImageStatus;
}

export const DEADLINE_MESSAGE =
  "the pull did not finish within activeDeadlineSeconds; raise that, or check the registry";

/** The tag's status at any version. */
export function anyStatusOf({ status }: NodeImage, key: string, tag: string): TagStatus | undefined {
  return entry(status?.imageStatuses, key)?.tags.find((each) => each.tag === tag);
}

/** The status of the version that the spec asks for. */
export function statusOf(node: NodeImage, key: string, { tag, version = 0 }: Tag): TagStatus | undefined {
  const status = anyStatusOf(node, key, tag);
  return (status?.version ?? 0) === version ? status : undefined;
}

/** The whole status, given each tag's. The manager and the node agent both write it this way. */
export function summarize(
  { spec }: NodeImage,
  statusFor: (key: string, tag: Tag) => TagStatus | undefined,
): NodeImageStatus {
  const images = Object.entries(spec?.images ?? {});
  const reported = images
    .map(([key, { tags }]) => [key, { tags: tags.flatMap((tag) => statusFor(key, tag) ?? []) }] as const)
    .filter(([, { tags }]) => tags.length > 0);
  const count = (phase: string): number =>
    reported.reduce((sum, [, { tags }]) => sum + tags.filter((tag) => tag.phase === phase).length, 0);
  return {
    desired: images.reduce((sum, [, { tags }]) => sum + tags.length, 0),
    waiting: count("Waiting"),
    pulling: count("Pulling"),
    succeeded: count("Succeeded"),
    failed: count("Failed"),
    imageStatuses: reported.length > 0 ? Object.fromEntries(reported) : undefined,
  };
}

export const NODE_IMAGES = resource<NodeImage>("apps.kruise.io/v1beta1", "NodeImage", "nodeimages", "Cluster");
