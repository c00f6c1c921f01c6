import type { DraftMeta, PodTemplate } from "#kube/objects";
import { resource } from "#kube/resource";
import { broadcastSpecSchema } from "../broadcast-job/schema.ts";
import type { CustomResource, TypeOf } from "../fields.ts";
import { listJobTemplateSchema } from "../images/schema.ts";
import { flag, integer, list, object, open, optional, type Schema, text, time } from "../schema.ts";

type ChildMeta = Pick<DraftMeta, "labels" | "annotations">;

interface JobTemplate {
  readonly metadata?: ChildMeta;
  readonly spec?: {
    readonly template?: PodTemplate;
    readonly manualSelector?: unknown;
    readonly completionMode?: unknown;
    readonly completions?: unknown;
  };
}

const metadata: Schema<ChildMeta> = open("Its labels and annotations are copied to each child.");

const podRunners = {
  jobTemplate: optional(
    open<JobTemplate>(
      "A Job to create. Its fields are those of `kubectl explain cronjob.spec.jobTemplate`. It cannot be changed.",
    ),
  ),
  broadcastJobTemplate: optional(
    object("A BroadcastJob to create. It cannot be changed.", {
      metadata: optional(metadata),
      spec: optional(broadcastSpecSchema),
    }),
  ),
};

const commonFields = {
  schedule: text("When to run: five cron fields, a shorthand such as @daily, or @every and a duration."),
  timeZone: optional(
    text("The IANA zone that the schedule is read in, such as Asia/Shanghai. By default the manager's own."),
  ),
  startingDeadlineSeconds: optional(
    integer("A run that is this many seconds late is dropped. By default none is.", "int64"),
  ),
  concurrencyPolicy: optional(
    text(
      "While a child is active, Allow adds another, Forbid waits and Replace deletes it. Default Allow, or Replace for images.",
      {
        enum: ["Allow", "Forbid", "Replace"],
      },
    ),
  ),
  paused: optional(flag("Start no runs. Children that exist go on.")),
  successfulJobsHistoryLimit: optional(integer("How many successful children to keep. Default 3.")),
  failedJobsHistoryLimit: optional(integer("How many failed children to keep. Default 1.")),
};

const SPEC = "What to run, and when.";
const TEMPLATE = "What each run creates. Set exactly one field.";
export const alphaSpecSchema = object(SPEC, { ...commonFields, template: object(TEMPLATE, podRunners) });
export const specSchema = object(SPEC, {
  ...commonFields,
  template: object(TEMPLATE, {
    ...podRunners,
    imageListPullJobTemplate: optional(
      object("An ImageListPullJob to create. It needs the ImagePullJobGate gate.", {
        metadata: optional(metadata),
        spec: optional(listJobTemplateSchema),
      }),
    ),
  }),
});

export const statusSchema = object("What the controller last saw.", {
  type: optional(text("The kind of the children: Job, BroadcastJob or ImageListPullJob.")),
  lastScheduleTime: optional(time("The scheduled time of the latest run. It never moves back.")),
  active: optional(
    list(
      "The children that have not ended.",
      object("One child.", {
        apiVersion: optional(text("Its group and version.")),
        kind: optional(text("Its kind.")),
        namespace: optional(text("Its namespace.")),
        name: optional(text("Its name.")),
        uid: optional(text("Its UID.")),
        resourceVersion: optional(text("Its version when it was last seen.")),
        fieldPath: optional(text("Never set.")),
      }),
    ),
  ),
});

export type CronSpec = TypeOf<typeof specSchema>;
export type CronStatus = TypeOf<typeof statusSchema>;
export type CronTemplate = CronSpec["template"];
export type AdvancedCronJob = CustomResource<CronSpec, CronStatus>;

export const ADVANCED_CRON_JOBS = resource<AdvancedCronJob>(
  "apps.kruise.io/v1beta1",
  "AdvancedCronJob",
  "advancedcronjobs",
);
