import { resource } from "#kube/resource";
import type { CustomResource, TypeOf } from "../fields.ts";
import { integer, list, mapOf, object, optional, stringMap, text } from "../schema.ts";

/** On a workload, but for `injected`, which is on a pod, and `generated`, which is on the object that a workload asked for. */
export const STATE_ANNOTATION = {
  generate: "kruise.io/auto-generate-persistent-pod-state",
  required: "kruise.io/required-persistent-topology",
  preferred: "kruise.io/preferred-persistent-topology",
  annotations: "kruise.io/persistent-pod-annotations",
  injected: "kruise.io/injected-persistent-pod-state",
  generated: "trimtab.io/generated",
} as const;

export const RETENTION_POLICIES = ["WhenScaled", "WhenDeleted"];

const KEYS = list("Keys of node labels, such as topology.kubernetes.io/zone.", text());
const ABOUT = {
  spec: "Whose pods to remember, and what of their places.",
  required: "A pod must return to a node with the same values of these labels.",
  preferred: "A pod prefers nodes with the same values of these labels.",
  item: "One preference.",
  preference: "The labels that it is about.",
  retention:
    "WhenScaled (the default) drops the record of a pod that is scaled away. WhenDeleted keeps it while the workload exists.",
};
const weight = integer("From 1 to 100, as in a node affinity.");
const common = {
  targetRef: object("The workload. It need not exist yet, and cannot be changed.", {
    apiVersion: text("Such as apps/v1. Only its group counts."),
    kind: text("StatefulSet, or a listed custom kind."),
    name: text("Its name."),
  }),
  persistentPodAnnotations: optional(
    list(
      "Annotations of the pod to save in the status, for other programs. They are not put back.",
      object("One annotation.", { key: text("Its key.") }),
    ),
  ),
};

export const specSchema = object(ABOUT.spec, {
  ...common,
  requiredPersistentTopology: optional(object(ABOUT.required, { keys: KEYS })),
  preferredPersistentTopology: optional(
    list(ABOUT.preferred, object(ABOUT.item, { weight, preference: object(ABOUT.preference, { keys: KEYS }) })),
  ),
  persistentPodStateRetentionPolicy: optional(text(ABOUT.retention)),
});

export const alphaSpecSchema = object(ABOUT.spec, {
  ...specSchema.properties,
  requiredPersistentTopology: optional(object(ABOUT.required, { nodeTopologyKeys: KEYS })),
  preferredPersistentTopology: optional(
    list(
      ABOUT.preferred,
      object(ABOUT.item, { weight, preference: object(ABOUT.preference, { nodeTopologyKeys: KEYS }) }),
    ),
  ),
});

const recordSchema = object("Where the pod of this name was last ready.", {
  nodeName: optional(text("Its node.")),
  nodeTopologyLabels: optional(stringMap("That node's values of the required and preferred labels.")),
  annotations: optional(stringMap("The pod's values of persistentPodAnnotations.")),
});

export const statusSchema = object("What is remembered.", {
  observedGeneration: integer("The generation of the spec that this status describes.", "int64"),
  podStates: optional(mapOf("The records, by pod name.", recordSchema)),
});

export type PodStateSpec = TypeOf<typeof specSchema>;
export type PodRecord = TypeOf<typeof recordSchema>;
export type PersistentPodState = CustomResource<PodStateSpec, TypeOf<typeof statusSchema>>;
export type PersistentPodStateV1alpha1 = CustomResource<TypeOf<typeof alphaSpecSchema>, TypeOf<typeof statusSchema>>;

export const POD_STATES = resource<PersistentPodState>(
  "apps.kruise.io/v1beta1",
  "PersistentPodState",
  "persistentpodstates",
);
