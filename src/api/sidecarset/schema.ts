import type { Container, KubeObject, PodSpec } from "#kube/objects";
import { resource } from "#kube/resource";
import { convergenceFields, convergingStatus } from "../convergence.ts";
import { type CustomResource, condition, labelSelector, type TypeOf } from "../fields.ts";
import { flag, integer, intOrPercent, list, object, open, optional, type Schema, stringMap, text } from "../schema.ts";
import { prioritySchema, scatterSchema } from "../workload.ts";

type Volume = NonNullable<PodSpec["volumes"]>[number];

/** It has no type, because YAML reads `0.5` as a number and int-or-string takes no fractions. Admission stores text. */
function expression(resource: string): Schema<string> {
  const description = `An expression, in which \`${resource}\` is the targets' amount. Try it with \`trimtab expr\`.`;
  return text(description, { type: undefined, "x-kubernetes-preserve-unknown-fields": true });
}

const amounts = { cpu: optional(expression("cpu")), memory: optional(expression("memory")) };

const resourcesPolicy = object("Computes the sidecar's resources from the pod's, when the pod is created.", {
  targetContainersMode: text("Whether an expression sees the sum of the targets or the largest.", {
    enum: ["sum", "max"],
  }),
  targetContainersNameRegex: optional(text("RE2, unanchored: the containers that count.", { default: ".*" })),
  resourcesExpr: object("What to compute.", {
    limits: optional(object("Computed from the targets' limits.", amounts)),
    requests: optional(object("Computed from the targets' requests.", amounts)),
  }),
});

const transfer = object("Variables to copy from one of the pod's containers.", {
  sourceContainerName: optional(text("The container to copy from.")),
  sourceContainerNameFrom: optional(
    object("Takes the container's name from the pod instead.", {
      fieldRef: optional(
        object("A label or annotation of the pod.", {
          apiVersion: optional(text("Always v1.")),
          fieldPath: text("metadata.labels['key'] or metadata.annotations['key']."),
        }),
      ),
    }),
  ),
  envName: optional(text("A variable to copy.")),
  envNames: optional(list("More variables to copy.", text())),
});

const sharing = { type: optional(text("enabled or disabled.")) };

const sidecarFields = {
  podInjectPolicy: optional(
    text("BeforeAppContainer (the default in containers) or AfterAppContainer (the default in initContainers)."),
  ),
  upgradeStrategy: optional(
    object("How a new image replaces the old one.", {
      upgradeType: optional(text("ColdUpgrade (default) restarts the container. HotUpgrade starts a twin first.")),
      hotUpgradeEmptyImage: optional(text("For HotUpgrade: the image that the idle twin runs.")),
    }),
  ),
  shareVolumePolicy: optional(object("Gives the sidecar the volume mounts of the pod's containers.", sharing)),
  shareVolumeDevicePolicy: optional(object("Gives the sidecar the volume devices of the pod's containers.", sharing)),
  transferEnv: optional(list("Environment variables to copy from the pod's containers.", transfer)),
  resourcesPolicy: optional(resourcesPolicy),
};

const sidecarSchema = object("A container, with the fields of `kubectl explain pod.spec.containers` and these.", {
  name: optional(text("The container's name in the pod.")),
  image: optional(text("Its image: the one field that can change in running pods.")),
  ...sidecarFields,
});

export type Sidecar = Container & TypeOf<typeof sidecarSchema>;

const sidecar = open<Sidecar>(sidecarSchema);

const pin = {
  revisionName: optional(text("The name of one of this set's ControllerRevisions.")),
  customVersion: optional(text("The newest revision that bears this custom version. revisionName wins over it.")),
};

const commonFields = {
  selector: optional(labelSelector("The pods that get the sidecars when they are created.")),
  namespaceSelector: optional(labelSelector("Limits the set to pods in these namespaces.")),
  containers: optional(list("Containers to add.", sidecar)),
  initContainers: optional(
    list("Init containers and native sidecars to add. By default they change only in new pods.", sidecar),
  ),
  volumes: optional(list("Volumes to add, if a sidecar mounts them.", open<Volume>("A volume, as in a pod."))),
  imagePullSecrets: optional(
    list(
      "Pull secrets to add.",
      object("A Secret in the pod's namespace.", { name: optional(text("Its name.", { default: "" })) }),
    ),
  ),
  patchPodMetadata: optional(
    list(
      "Annotations to put on pods at injection and with each upgrade.",
      object("Annotations with one policy.", {
        annotations: optional(stringMap("The annotations.")),
        patchPolicy: optional(text("If the pod has the key already: Retain (default), Overwrite or MergePatchJson.")),
      }),
    ),
  ),
  injectionStrategy: optional(
    object("What new pods get.", {
      paused: optional(flag("Leave new pods untouched. Upgrades go on.")),
      revision: optional(
        object("Injects an earlier revision instead of the latest.", {
          ...pin,
          policy: optional(
            text("Always, or Partial to give the latest to the pods that the update strategy would upgrade.", {
              enum: ["Always", "Partial"],
              default: "Always",
            }),
          ),
        }),
      ),
      ...pin,
    }),
  ),
  updateStrategy: optional(
    object("How running pods get new images.", {
      type: optional(text("RollingUpdate (default), or NotUpdate to leave running pods alone.")),
      paused: optional(flag("Change no more pods for now.")),
      selector: optional(labelSelector("Upgrade only these pods.")),
      partition: optional(intOrPercent("How many pods stay on old revisions. Default 0.")),
      maxUnavailable: optional(intOrPercent("How many upgraded pods may be unready at once. Default 1.")),
      priorityStrategy: optional(prioritySchema),
      scatterStrategy: optional(scatterSchema),
    }),
  ),
  revisionHistoryLimit: optional(integer("How many revisions to keep, if no pod or pin needs more. Default 10.")),
};

const ABOUT = "The sidecars, and the pods that get them.";

export const specSchema = object(ABOUT, {
  ...commonFields,
  customVersion: optional(text("Your name for the present revision, by which a pin can refer to it later.")),
});

export const alphaSpecSchema = object(ABOUT, {
  ...commonFields,
  namespace: optional(
    text("Limits the set to one namespace. It is stored as a namespaceSelector, replacing any other."),
  ),
});

export const statusSchema = convergingStatus("What the controller last saw.", {
  ...convergenceFields,
  conditions: optional(list("Ready, Reconciling and Stalled.", condition)),
  matchedPods: integer("Active pods that the set selects and has been injected into."),
  updatedPods: integer("Matched pods that have the latest sidecars."),
  readyPods: integer("Matched pods that are ready and run the images in their spec."),
  updatedReadyPods: optional(integer("Pods that are both updated and ready.")),
  latestRevision: optional(text("The ControllerRevision of the present spec.")),
  collisionCount: optional(integer("How often a revision's name was taken. It is part of the next name's hash.")),
});

export type SidecarSetSpec = TypeOf<typeof specSchema>;
export type SidecarSetStatus = TypeOf<typeof statusSchema>;
export type ResourcesPolicy = TypeOf<typeof resourcesPolicy>;
export type Transfer = TypeOf<typeof transfer>;
export type SidecarSet = CustomResource<SidecarSetSpec, SidecarSetStatus>;

export interface SidecarSetV1alpha1 extends KubeObject {
  readonly spec: TypeOf<typeof alphaSpecSchema>;
}

/** The fields of a sidecar that a pod's container does not have. */
export const SIDECAR_FIELDS: readonly string[] = Object.keys(sidecarFields);

export const SIDECARSETS = resource<SidecarSet>("apps.kruise.io/v1beta1", "SidecarSet", "sidecarsets", "Cluster");
