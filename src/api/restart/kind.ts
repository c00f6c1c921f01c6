import { AGE_COLUMN, column, type Kind, version } from "../kind.ts";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { alphaStatusSchema, RESTART_LABEL, RESTARTS, type Restart, specSchema, statusSchema } from "./schema.ts";

export const restartKind: Kind<Restart> = {
  resource: RESTARTS,
  description: "A ContainerRecreateRequest restarts some containers of a running pod.",
  shortNames: ["crr"],
  versions: [
    version("v1alpha1", specSchema, alphaStatusSchema, { toStored: fromV1alpha1, fromStored: toV1alpha1 }),
    version("v1beta1", specSchema, statusSchema),
  ],
  columns: [
    column("PHASE", ".status.phase", "How far the request has come."),
    column("POD", ".spec.podName", "The pod."),
    column("NODE", `.metadata.labels.${RESTART_LABEL.node.replaceAll(".", "\\.")}`, "The pod's node."),
    AGE_COLUMN,
  ],
};
