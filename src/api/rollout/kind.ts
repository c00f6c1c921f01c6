import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, type Kind } from "../kind.ts";
import { fromV1alpha1, toV1alpha1, v1alpha1Path } from "./convert.ts";
import { alphaSpecSchema, alphaStatusSchema, type Rollout, specSchema, statusSchema } from "./schema.ts";

export const ROLLOUTS = resource<Rollout>("rollouts.kruise.io/v1beta1", "Rollout", "rollouts");

export const rolloutKind: Kind<Rollout> = {
  resource: ROLLOUTS,
  description: "A Rollout holds back changes to an existing workload's template, and lets them through in steps.",
  steeredByStatus: true,
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: alphaStatusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath: v1alpha1Path },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    { name: "STATUS", type: "string", jsonPath: ".status.phase", description: "The phase." },
    {
      name: "CANARY_STEP",
      type: "integer",
      jsonPath: ".status.canaryStatus.currentStepIndex",
      description: "The step under way.",
    },
    {
      name: "CANARY_STATE",
      type: "string",
      jsonPath: ".status.canaryStatus.currentStepState",
      description: "Where that step stands.",
    },
    { name: "MESSAGE", type: "string", jsonPath: ".status.message", description: "The same, for people." },
    AGE_COLUMN,
  ],
};
