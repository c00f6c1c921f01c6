import { broadcastJobKind } from "../../api/broadcast-job/kind.ts";
import { BROADCAST_JOBS } from "../../api/broadcast-job/schema.ts";
import { NODES, PODS } from "../../kube/resource.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import {
  allow,
  allowReconciling,
  type Controller,
  type Feature,
  forObject,
  on,
  ownerKeys,
  READ,
  underWay,
} from "../../runtime/feature.ts";
import { nodeTrigger } from "../../workload/placement/node-pods.ts";
import { podSource } from "../../workload/pod/pod.ts";
import { broadcastJobSource } from "../../workload/sources.ts";
import { TEMPLATE_CHECK_PERMISSION } from "../../workload/templates/admission.ts";
import { broadcastJobRules } from "./admission.ts";
import { BY_SCHEDULER } from "./create.ts";
import { planBroadcastJob } from "./plan.ts";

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
