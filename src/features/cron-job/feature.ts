import { ADVANCED_CRON_JOBS, advancedCronJobKind } from "../../api/cron-job/kind.ts";
import { FINALIZER } from "../../api/keys.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import { allow, type Controller, type Feature, on, ownerKeys, READ } from "../../runtime/feature.ts";
import { itself } from "../../runtime/source.ts";
import { TEMPLATE_CHECK_PERMISSION } from "../../workload/templates/admission.ts";
import { cronJobRules } from "./admission.ts";
import { CHILD_KINDS, JOBS } from "./children.ts";
import { byHolder, cronJobSource, planCronJob } from "./plan.ts";

const CHILDREN = CHILD_KINDS.map(({ source }) => source);

const controller: Controller = {
  name: "advancedcronjob-controller",
  shardable: true,
  triggers: [
    on(cronJobSource, itself),
    ...CHILDREN.map((source) =>
      on(source, (child) => [...ownerKeys(ADVANCED_CRON_JOBS, child), ...byHolder(child)], { onDemand: true }),
    ),
  ],
  plan: planCronJob,
};

export const cronJob: Feature = {
  kinds: [advancedCronJobKind],
  controllers: [controller],
  webhooks: webhooksOf(advancedCronJobKind, cronJobRules),
  removal: {
    finalizers: CHILDREN.map(({ resource }) => ({ resource, name: FINALIZER.unrecordedRun })),
    dependents: [JOBS],
  },
  permissions: [
    allow(ADVANCED_CRON_JOBS, READ),
    allow(ADVANCED_CRON_JOBS, ["patch"], "status"),
    allow(ADVANCED_CRON_JOBS, ["update"], "finalizers"),
    ...CHILDREN.map(({ resource }) => allow(resource, [...READ, "create", "patch", "delete"])),
    TEMPLATE_CHECK_PERMISSION,
  ],
};
