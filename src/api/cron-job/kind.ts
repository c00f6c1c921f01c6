import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, type Kind } from "../kind.ts";
import { type AdvancedCronJob, alphaSpecSchema, specSchema, statusSchema } from "./schema.ts";

export const ADVANCED_CRON_JOBS = resource<AdvancedCronJob>(
  "apps.kruise.io/v1beta1",
  "AdvancedCronJob",
  "advancedcronjobs",
);

export const advancedCronJobKind: Kind<AdvancedCronJob> = {
  resource: ADVANCED_CRON_JOBS,
  description: "An AdvancedCronJob creates a Job, a BroadcastJob or an ImageListPullJob on a schedule.",
  shortNames: ["acj"],
  versions: [
    { name: "v1alpha1", fields: { spec: alphaSpecSchema, status: statusSchema } },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    { name: "Schedule", type: "string", jsonPath: ".spec.schedule", description: "When it runs." },
    { name: "Type", type: "string", jsonPath: ".status.type", description: "The kind of its children." },
    {
      name: "LastScheduleTime",
      type: "date",
      jsonPath: ".status.lastScheduleTime",
      description: "Time since its latest run.",
    },
    AGE_COLUMN,
  ],
};
