import { resource } from "../../kube/resource.ts";
import { AGE_COLUMN, countColumn, type Kind, REPLICAS_SCALE } from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { alphaSpecSchema, alphaStatusSchema, specSchema, statusSchema, type UnitedDeployment } from "./schema.ts";

export const UNITED_DEPLOYMENTS = resource<UnitedDeployment>(
  "apps.kruise.io/v1beta1",
  "UnitedDeployment",
  "uniteddeployments",
);

export const unitedDeploymentKind: Kind<UnitedDeployment> = {
  resource: UNITED_DEPLOYMENTS,
  description: "A UnitedDeployment runs one workload in each subset of nodes, and divides its replicas among them.",
  shortNames: ["ud"],
  versions: [
    {
      name: "v1alpha1",
      fields: { spec: alphaSpecSchema, status: alphaStatusSchema },
      conversion: { toStored: fromV1alpha1, fromStored: toV1alpha1 },
    },
    { name: "v1beta1", fields: { spec: specSchema, status: statusSchema } },
  ],
  scale: REPLICAS_SCALE,
  columns: [
    countColumn("DESIRED", ".spec.replicas", "Pods wanted."),
    countColumn("CURRENT", ".status.replicas", "All pods."),
    countColumn("UPDATED", ".status.updatedReplicas", "Pods on the updated revision."),
    countColumn("READY", ".status.readyReplicas", "Ready pods."),
    AGE_COLUMN,
  ],
};
