import { AGE_COLUMN, column, countColumn, type Kind, version } from "../kind.ts";
import type { NodeImage } from "./node-image.ts";
import { alphaNodeImageSpecSchema, NODE_IMAGES, nodeImageSpecSchema, nodeImageStatusSchema } from "./node-image.ts";
import {
  IMAGE_LIST_PULL_JOBS,
  IMAGE_PULL_JOBS,
  type ImageListPullJob,
  type ImagePullJob,
  listJobSpecSchema,
  listJobStatusSchema,
  pullJobSpecSchema,
  pullJobStatusSchema,
} from "./schema.ts";

const SERVED = ["v1alpha1", "v1beta1"];

export const nodeImageKind: Kind<NodeImage> = {
  resource: NODE_IMAGES,
  description: "A NodeImage lists the images that the node of its name should pull, and how each pull went.",
  versions: [
    version("v1alpha1", alphaNodeImageSpecSchema, nodeImageStatusSchema),
    version("v1beta1", nodeImageSpecSchema, nodeImageStatusSchema),
  ],
  columns: [
    countColumn("DESIRED", ".status.desired", "Tags to pull."),
    countColumn("PULLING", ".status.pulling", "Tags that are being pulled."),
    countColumn("SUCCEED", ".status.succeeded", "Tags that the node has."),
    countColumn("FAILED", ".status.failed", "Tags that could not be pulled."),
    AGE_COLUMN,
  ],
};

export const imagePullJobKind: Kind<ImagePullJob> = {
  resource: IMAGE_PULL_JOBS,
  description: "An ImagePullJob pulls one image onto nodes before any pod needs it.",
  versions: SERVED.map((name) => version(name, pullJobSpecSchema, pullJobStatusSchema)),
  columns: [
    countColumn("TOTAL", ".status.desired", "Nodes that should pull."),
    countColumn("ACTIVE", ".status.active", "Nodes that are pulling."),
    countColumn("SUCCEED", ".status.succeeded", "Nodes that have the image."),
    countColumn("FAILED", ".status.failed", "Nodes that gave up."),
    AGE_COLUMN,
    column("MESSAGE", ".status.message", "The state, in words."),
  ],
};

export const imageListPullJobKind: Kind<ImageListPullJob> = {
  resource: IMAGE_LIST_PULL_JOBS,
  description: "An ImageListPullJob pulls several images onto nodes, through one ImagePullJob for each.",
  versions: SERVED.map((name) => version(name, listJobSpecSchema, listJobStatusSchema)),
  columns: [
    countColumn("TOTAL", ".status.desired", "Images to pull."),
    countColumn("SUCCEEDED", ".status.succeeded", "Images that every node has."),
    countColumn("COMPLETED", ".status.completed", "Images that every node has finished with."),
    AGE_COLUMN,
  ],
};
