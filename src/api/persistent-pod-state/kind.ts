import { AGE_COLUMN, column, type Kind, version } from "../kind.ts";
import type { PersistentPodState, PersistentPodStateV1alpha1 } from "./schema.ts";
import { alphaSpecSchema, POD_STATES, specSchema, statusSchema } from "./schema.ts";

function fromV1alpha1(alpha: PersistentPodStateV1alpha1): PersistentPodState {
  const { requiredPersistentTopology: required, preferredPersistentTopology: preferred } = alpha.spec ?? {};
  // The schema lets an object have no spec.
  const spec = alpha.spec && {
    ...alpha.spec,
    requiredPersistentTopology: required && { keys: required.nodeTopologyKeys },
    preferredPersistentTopology: preferred?.map((item) => ({
      ...item,
      preference: { keys: item.preference?.nodeTopologyKeys },
    })),
  };
  return { ...alpha, spec };
}

function toV1alpha1(stored: PersistentPodState): PersistentPodStateV1alpha1 {
  const { requiredPersistentTopology: required, preferredPersistentTopology: preferred } = stored.spec ?? {};
  const spec = stored.spec && {
    ...stored.spec,
    requiredPersistentTopology: required && { nodeTopologyKeys: required.keys },
    preferredPersistentTopology: preferred?.map((item) => ({
      ...item,
      preference: { nodeTopologyKeys: item.preference?.keys },
    })),
  };
  return { ...stored, spec };
}

const fieldPath = (stored: string): string => stored.replace(/\.keys\b/, ".nodeTopologyKeys");

export const podStateKind: Kind<PersistentPodState> = {
  resource: POD_STATES,
  description: "A PersistentPodState sends each new pod of a stateful workload to where the last pod of that name ran.",
  steeredByStatus: true,
  versions: [
    version("v1alpha1", alphaSpecSchema, statusSchema, { toStored: fromV1alpha1, fromStored: toV1alpha1, fieldPath }),
    version("v1beta1", specSchema, statusSchema),
  ],
  columns: [
    column("KIND", ".spec.targetRef.kind", "The target's kind."),
    column("TARGET", ".spec.targetRef.name", "The target's name."),
    AGE_COLUMN,
  ],
};
