import { FLOW_CONTROLS, flowControlKind, flowControlProblems } from "../../api/flow-control/kind.ts";
import { PODS } from "../../kube/resource.ts";
import { webhooksOf } from "../../runtime/admission/webhook.ts";
import { allow, type Feature, forObject, on, READ } from "../../runtime/feature.ts";
import { flowControlSource } from "./guard.ts";
import { planFlowControl } from "./plan.ts";

export const flowControl: Feature = {
  kinds: [flowControlKind],
  controllers: [
    {
      name: "poddeletionflowcontrol-controller",
      inDryRun: "always",
      for: on(flowControlSource),
      plan: forObject(flowControlSource, planFlowControl),
    },
  ],
  webhooks: webhooksOf(flowControlKind, {
    validate: ({ object }, { gates }) => ({
      problems: flowControlProblems(object.spec),
      warnings: gates.PodWebhook ? [] : [{ field: "spec", message: "has no effect: the PodWebhook gate is off" }],
    }),
  }),
  permissions: [allow(FLOW_CONTROLS, READ), allow(FLOW_CONTROLS, ["patch"], "status"), allow(PODS, READ)],
};
