import { FLOW_CONTROLS, flowControlKind, flowControlProblems } from "#api/flow-control/kind";
import { ifGateOff } from "#api/gates";
import { PODS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Feature, forObject, on } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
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
      warnings: ifGateOff("spec", true, "PodWebhook", gates),
    }),
  }),
  permissions: [allow(FLOW_CONTROLS, READ), allow(FLOW_CONTROLS, ["patch"], "status"), allow(PODS, READ)],
};
