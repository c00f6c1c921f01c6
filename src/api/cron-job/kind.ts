import { AGE_COLUMN, column, type Kind, version, WORKLOAD_CATEGORIES } from "../kind.ts";
import { ADVANCED_CRON_JOBS, type AdvancedCronJob, alphaSpecSchema, specSchema, statusSchema } from "./schema.ts";

export const advancedCronJobKind: Kind<AdvancedCronJob> = {
  resource: ADVANCED_CRON_JOBS,
  description: "An AdvancedCronJob creates a Job, a BroadcastJob or an ImageListPullJob on a schedule.",
  shortNames: ["acj"],
  categories: WORKLOAD_CATEGORIES,
  versions: [version("v1alpha1", alphaSpecSchema, statusSchema), version("v1beta1", specSchema, statusSchema)],
  columns: [
    column("Schedule", ".spec.schedule", "When it runs."),
    column("Type", ".status.type", "The kind of its children."),
    column("LastScheduleTime", ".status.lastScheduleTime", "Time since its latest run.", "date"),
    AGE_COLUMN,
  ],
};
