import { advancedCronJobKind } from "#api/cron-job/kind";
import { ADVANCED_CRON_JOBS } from "#api/cron-job/schema";
import { FINALIZER } from "#api/keys";
import { JOBS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, on, ownerKeys } from "#runtime/feature";
import { allow, allowReconciling, MANAGE } from "#runtime/permissions";
import { TEMPLATE_CHECK_PERMISSION } from "#workload/templates/admission";
import { cronJobRules } from "./admission.ts";
import { CHILD_KINDS } from "./children.ts";
import { byHolder, cronJobSource, planCronJob } from "./plan.ts";

const CHILDREN = CHILD_KINDS.map(({ source }) => source);

const controller: Controller = {
  name: "advancedcronjob-controller",
  shardable: true,
  for: on(cronJobSource),
  triggers: [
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
    ...allowReconciling(ADVANCED_CRON_JOBS),
    ...CHILDREN.map(({ resource }) => allow(resource, MANAGE)),
    TEMPLATE_CHECK_PERMISSION,
  ],
};
