import type { KubeObject } from "#kube/objects";
import { resource } from "#kube/resource";
import { type CustomResource, labelSelector, type TypeOf } from "../fields.ts";
import { execSchema, grpcSchema, handlerSchema } from "../handlers.ts";
import { integer, list, object, optional, stringMap, text, time } from "../schema.ts";

const PROBE = "What to check, and how often. Set one of exec, httpGet, tcpSocket and grpc.";

export const probeSchema = object(PROBE, {
  ...handlerSchema.properties,
  grpc: optional(grpcSchema),
  initialDelaySeconds: optional(integer("Seconds from the container's start to the first check. Default 1.")),
  periodSeconds: optional(integer("Seconds between checks. Default 1.")),
  timeoutSeconds: optional(integer("Seconds after which a check has failed. Default 1.")),
  successThreshold: optional(integer("Successes in a row that make the state Succeeded. Default 1.")),
  failureThreshold: optional(integer("Failures in a row that make the state Failed. Default 1.")),
  terminationGracePeriodSeconds: optional(integer("Has no meaning here: no container is stopped.", "int64")),
});

/** With no type, the server lets a string through to admission, which stores it as a command. */
const execOrString = {
  description: "Runs a command in the container. Exit code 0 is success. A string is read as the command.",
  properties: execSchema.properties,
  "x-kubernetes-preserve-unknown-fields": true,
} as unknown as typeof execSchema;

const policySchema = object("What a pod gets in one state, and loses in the other.", {
  state: text("Succeeded or Failed."),
  labels: optional(stringMap("Labels to set.")),
  annotations: optional(stringMap("Annotations to set.")),
});

const markerProbeSchema = object("One probe, and what its result does to the pod.", {
  name: text("Unique within the marker."),
  containerName: text("The container to check."),
  probe: object(PROBE, { ...probeSchema.properties, exec: optional(execOrString) }),
  podConditionType: optional(text("A pod condition that is True while the probe succeeds.")),
  markerPolicy: optional(list("Labels and annotations for each state.", policySchema)),
});

export const markerSpecSchema = object("Which pods to probe, and how.", {
  selector: labelSelector("The pods, in this namespace. It cannot change."),
  probes: list("The probes.", markerProbeSchema),
});

export const markerStatusSchema = object("What the marker covers.", {
  observedGeneration: integer("The generation that this is about.", "int64"),
  matchedPods: optional(integer("Selected pods that are active, on a node and initialized.", "int64")),
});

const podFields = { name: text("The pod's name."), namespace: text("Its namespace."), uid: text("Its UID.") };

const podProbesSchema = object("One pod.", {
  ...podFields,
  IP: text("Its address."),
  probes: optional(
    list(
      "Its probes, from all markers.",
      object("One probe.", {
        name: text("The marker's name, #, and the probe's."),
        containerName: text("The container to check."),
        probe: probeSchema,
      }),
    ),
  ),
});

export const nodeProbeSpecSchema = object("The probes that the node runs. The manager writes it.", {
  podProbes: optional(list("By pod.", podProbesSchema)),
});

const probeStateSchema = object("One probe's result.", {
  name: text("As in the spec."),
  state: text("Succeeded, Failed or Unknown."),
  message: optional(text("The probe's output, up to 1,024 bytes.")),
  lastProbeTime: optional(time("When this result was recorded.")),
  lastTransitionTime: optional(time("When the state last changed.")),
});

export const nodeProbeStatusSchema = object("The results. The node agent writes it.", {
  podProbeStatuses: optional(
    list("By pod.", object("One pod.", { ...podFields, probeStates: optional(list("By probe.", probeStateSchema)) })),
  ),
});

export type Probe = TypeOf<typeof probeSchema>;
export type MarkerPolicy = TypeOf<typeof policySchema>;
export type MarkerProbe = TypeOf<typeof markerProbeSchema>;
export type MarkerSpec = TypeOf<typeof markerSpecSchema>;
export type PodProbes = TypeOf<typeof podProbesSchema>;
export type ProbeState = TypeOf<typeof probeStateSchema>;
export type NodeProbeStatus = TypeOf<typeof nodeProbeStatusSchema>;
export type PodProbeMarker = CustomResource<MarkerSpec, TypeOf<typeof markerStatusSchema>>;

export interface NodePodProbe extends KubeObject {
  readonly spec?: TypeOf<typeof nodeProbeSpecSchema>;
  readonly status?: NodeProbeStatus;
}

export const MARKERS = resource<PodProbeMarker>("apps.kruise.io/v1alpha1", "PodProbeMarker", "podprobemarkers");
export const NODE_PROBES = resource<NodePodProbe>(
  "apps.kruise.io/v1alpha1",
  "NodePodProbe",
  "nodepodprobes",
  "Cluster",
);
