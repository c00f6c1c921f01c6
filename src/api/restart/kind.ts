import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, type Kind } from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { alphaStatusSchema, RESTART_LABEL, type Restart, specSchema, statusSchema } from "./schema.ts";

export const RESTARTS = resource<Restart>(
  "apps.kruise.io/v1beta1",
  "ContainerRecreateRequest",
  "containerrecreaterequests",
);

export const restartKind: Kind<Restart> = {
  resource: RESTARTS,
  description: "A ContainerRecreateRequest restarts some containers of a running pod.",
  shortNames: ["crr"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: specSchema, status: alphaStatusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1 },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  columns: [
    { name: "PHASE", type: "string", jsonPath: ".status.phase", description: "How far the request has come." },
    { name: "POD", type: "string", jsonPath: ".spec.podName", description: "The pod." },
    {
      name: "NODE",
      type: "string",
      jsonPath: `.metadata.labels.${RESTART_LABEL.node.replaceAll(".", "\\.")}`,
      description: "The pod's node.",
    },
    AGE_COLUMN,
  ],
};
