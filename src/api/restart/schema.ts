import { digest } from "#kube/hash";
import { resource } from "#kube/resource";
import type { CustomResource, TypeOf } from "../fields.ts";
import { handlerSchema } from "../handlers.ts";
import { flag, integer, list, object, optional, text, time } from "../schema.ts";

const containerSchema = object("One container. Give only its name: admission fills in the rest.", {
  name: text("The container's name."),
  preStop: optional(object("The container's preStop hook.", handlerSchema.properties)),
  ports: optional(
    list(
      "The container's ports, for an httpGet hook.",
      object("One port.", {
        name: optional(text()),
        containerPort: integer("Its number in the pod."),
        hostPort: optional(integer("Its number on the node.")),
        hostIP: optional(text()),
        protocol: optional(text(undefined, { default: "TCP" })),
      }),
    ),
  ),
  statusContext: optional(
    object("The container that ran when the request was made.", {
      containerID: text("Its ID."),
      restartCount: integer("Its restart count."),
    }),
  ),
});

export const specSchema = object("Which containers to restart, and how. It cannot change.", {
  podName: text("The pod, in this namespace."),
  containers: list("They are stopped in this order.", containerSchema),
  strategy: optional(
    object("How to restart them.", {
      failurePolicy: optional(text("Fail, the default, ends the request when a stop fails. Ignore goes on.")),
      orderedRecreate: optional(flag("Stop a container only once the one before it is ready again.")),
      forceRecreate: optional(flag("Stop a container even if it has restarted since the request was made.")),
      terminationGracePeriodSeconds: optional(integer("Seconds to stop in. By default the pod's.", "int64")),
      unreadyGracePeriodSeconds: optional(integer("Make the pod unready, and wait this long first.", "int64")),
      minStartedSeconds: optional(integer("Seconds that a new container must have run to count as restarted.")),
    }),
  ),
  activeDeadlineSeconds: optional(integer("Seconds from creation after which the request ends. At least 3.", "int64")),
  ttlSecondsAfterFinished: optional(integer("Seconds after its end at which the request is deleted.")),
});

const stateSchema = object("One container's progress.", {
  name: text("The container's name."),
  phase: text("Pending, Recreating, Succeeded or Failed."),
  isKilled: optional(flag("Its turn has come, and it will not be stopped again.")),
  message: optional(text("What went wrong.")),
});

export const snapshotSchema = list(
  "The listed containers that have started since the request was made, as the pod reports them.",
  object("One container.", {
    name: text("Its name."),
    ready: flag("Whether it is ready."),
    restartCount: integer("Its restart count."),
    containerID: optional(text("Its ID.")),
  }),
);

const STATUS = "How far the request has come.";

export const alphaStatusSchema = object(STATUS, {
  phase: text("Pending, Recreating or Completed. Completed does not mean success: see the containers' states."),
  message: optional(text("Why the request ended early.")),
  completionTime: optional(time("When it ended.")),
  containerRecreateStates: optional(list("In the order of the spec.", stateSchema)),
});

export const statusSchema = object(STATUS, {
  ...alphaStatusSchema.properties,
  containerStatusSnapshot: optional(snapshotSchema),
  conditions: optional(
    list(
      "PreRecreateGrace marks the start of the unready grace period.",
      object("One aspect of the request's state.", {
        type: text("What the condition is about."),
        status: text("True, False or Unknown."),
        reason: text("Why, in one word for programs."),
        message: text("Why, for people."),
        lastTransitionTime: time("When its status last changed."),
        observedGeneration: optional(integer("The generation that it is about.", "int64")),
      }),
    ),
  ),
});

export type RestartSpec = TypeOf<typeof specSchema>;
export type RestartStatus = TypeOf<typeof statusSchema>;
export type RestartContainer = TypeOf<typeof containerSchema>;
export type RestartState = TypeOf<typeof stateSchema>;

/** A ContainerRecreateRequest. */
export type Restart = CustomResource<RestartSpec, RestartStatus>;

export const RESTART_LABEL = {
  podUid: "crr.apps.kruise.io/pod-uid",
  node: "crr.apps.kruise.io/node-name",
  /** Node agents select on it. */
  active: "crr.apps.kruise.io/active",
} as const;

/** The value of the node label. A node's name can be too long for one. */
export function nodeLabel(node: string): string {
  return node.length <= 63 ? node : `${node.slice(0, 52)}-${digest(node)}`;
}

/** The finalizer while the pod is held unready, and v1alpha1's annotation for when that began. */
export const UNREADY_ACQUIRED = "crr.apps.kruise.io/unready-acquired";
export const GRACE_CONDITION = "PreRecreateGrace";
/** On a pod whose phase was decided without its sidecars. */
export const SIDECAR_TERMINATED = "SidecarTerminated";

export function graceCondition(lastTransitionTime: string): NonNullable<RestartStatus["conditions"]>[number] {
  return { type: GRACE_CONDITION, status: "True", reason: GRACE_CONDITION, message: "", lastTransitionTime };
}

export function isCompleted({ status }: Restart): boolean {
  return status?.completionTime !== undefined || status?.phase === "Completed";
}

export const RESTARTS = resource<Restart>(
  "apps.kruise.io/v1beta1",
  "ContainerRecreateRequest",
  "containerrecreaterequests",
);
