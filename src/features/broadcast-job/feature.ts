import { broadcastJobKind } from "#api/broadcast-job/kind";
import { BROADCAST_JOBS, type BroadcastJob } from "#api/broadcast-job/schema";
import { broadcastProblems, jobNameProblems, withBroadcastDefaults } from "#api/broadcast-job/validate";
import { newProblems } from "#kube/problem";
import { NODES, PODS } from "#kube/resource";
import { type KindRules, webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, forObject, on, ownerKeys, underWay } from "#runtime/feature";
import { allow, allowReconciling, READ } from "#runtime/permissions";
import { nodeTrigger } from "#workload/placement/node-pods";
import { podSource } from "#workload/pod/pod";
import { broadcastJobSource } from "#workload/sources";
import { checkChangedTemplate, defaultTemplate, TEMPLATE_CHECK_PERMISSION } from "#workload/templates/admission";
import { BY_SCHEDULER } from "./create.ts";
import { planBroadcastJob } from "./plan.ts";

const broadcastJobRules: KindRules<BroadcastJob> = {
  defaults({ object, old }, { gates }) {
    const template = defaultTemplate(object.spec.template, old?.spec.template, gates);
    return { ...object, spec: { ...withBroadcastDefaults(object.spec), template } };
  },
  validate(change, { view }) {
    const checked = checkChangedTemplate(view, change);
    const own = newProblems(
      ({ metadata, spec }) => [...jobNameProblems(metadata.name), ...broadcastProblems(spec)],
      change.object,
      change.old,
    );
    return { ...checked, problems: [...own, ...checked.problems] };
  },
};

const controller: Controller = {
  name: "broadcastjob-controller",
  shardable: true,
  for: on(broadcastJobSource),
  triggers: [on(podSource, (pod) => ownerKeys(BROADCAST_JOBS, pod)), nodeTrigger(broadcastJobSource)],
  plan: forObject(broadcastJobSource, planBroadcastJob),
};

export const broadcastJob: Feature = {
  kinds: [broadcastJobKind],
  controllers: [controller],
  webhooks: webhooksOf(broadcastJobKind, broadcastJobRules),
  removal: {
    underWay: [
      underWay(broadcastJobSource, ({ status }) =>
        status?.phase === "running" && status.active ? `has ${status.active} active pods` : undefined,
      ),
    ],
    dependents: [PODS],
  },
  flags: [BY_SCHEDULER],
  permissions: [
    ...allowReconciling(BROADCAST_JOBS),
    allow(BROADCAST_JOBS, ["delete"]),
    allow(PODS, [...READ, "create", "delete"]),
    allow(NODES, READ),
    TEMPLATE_CHECK_PERMISSION,
  ],
};
