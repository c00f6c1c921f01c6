import { resource } from "#kube/resource";
import { type CustomResource, labelSelector, observedGeneration, type TypeOf } from "../fields.ts";
import { flag, integer, intOrPercent, leaf, list, mapOf, object, optional, text, time } from "../schema.ts";
import { nodeTermSchema, patchSchema, strategyTypeSchema, tolerationsSchema } from "../topology.ts";

const requiredNodes = optional(nodeTermSchema("The nodes that the subset's pods must run on."));
const preferredNodes = optional(
  list(
    "Nodes that the scheduler should favour for the subset's pods.",
    object("One preference.", {
      weight: integer("From 1 to 100."),
      preference: nodeTermSchema("The nodes to favour."),
    }),
  ),
);

const subsetFields = {
  name: text("Unique in this WorkloadSpread."),
  maxReplicas: optional(intOrPercent("The most pods of one version. A percentage rounds up. Default: no limit.")),
  tolerations: optional(tolerationsSchema),
  patch: optional(patchSchema),
};

const commonFields = {
  targetRef: object("The workload whose pods are spread. It need not exist yet, and cannot change.", {
    apiVersion: text("The workload's group and version."),
    kind: text("Deployment, ReplicaSet, CloneSet, Job, StatefulSet or a whitelisted kind."),
    name: text("The workload's name."),
  }),
  targetFilter: optional(
    object("Spreads only a part of the workload.", {
      selector: optional(labelSelector("The pods to spread. Default: all.")),
      replicasPathList: optional(
        list("Dotted paths in the workload. Percentages are of the sum of their values.", text()),
      ),
    }),
  ),
  scheduleStrategy: optional(
    object("What happens when a subset's pods cannot be scheduled.", {
      type: optional(strategyTypeSchema),
      adaptive: optional(
        object("Settings for Adaptive.", {
          rescheduleCriticalSeconds: optional(
            integer("Seconds after which an unschedulable pod is deleted and its subset passed over. Default: never."),
          ),
          disableSimulationSchedule: optional(flag("Has no effect: scheduling is never simulated.")),
        }),
      ),
    }),
  ),
};

const SPEC = "Whose pods go where.";
const SUBSETS = "Each new pod goes to the first of these that has room.";
const SUBSET = "A group of nodes, and how many pods it takes.";

const subsetSchema = object(SUBSET, {
  ...subsetFields,
  requiredNodeSelector: requiredNodes,
  preferredNodeSelector: preferredNodes,
});

export const specSchema = object(SPEC, { ...commonFields, subsets: list(SUBSETS, subsetSchema) });

export const alphaSpecSchema = object(SPEC, {
  ...commonFields,
  subsets: list(
    SUBSETS,
    object(SUBSET, {
      ...subsetFields,
      requiredNodeSelectorTerm: requiredNodes,
      preferredNodeSelectorTerms: preferredNodes,
    }),
  ),
});

const conditionSchema = object("Whether the subset takes new pods.", {
  type: text("Schedulable."),
  status: text("True, False or Unknown."),
  reason: optional(text("Sufficient or PodUnschedulable.")),
  message: optional(text("Why, for people.")),
  lastTransitionTime: optional(time("When its status last changed.")),
  observedGeneration: optional(integer("The generation that it was worked out for.", "int64")),
});

const subsetStatusSchema = object("One subset.", {
  name: text("The subset's name."),
  replicas: integer("Its pods that are neither terminating nor finished."),
  missingReplicas: integer("How many more it takes, or -1 if it has no limit."),
  creatingPods: optional(
    mapOf("Pods that were given a place and have not been seen yet.", time("When it was admitted.")),
  ),
  deletingPods: optional(
    mapOf("Pods whose deletion was admitted, and whose place is free.", time("When it was admitted.")),
  ),
  conditions: optional(list("Schedulable, while rescheduling is on.", conditionSchema)),
});

export type SubsetStatus = TypeOf<typeof subsetStatusSchema>;

export const statusSchema = object("How full the subsets are.", {
  observedGeneration,
  subsetStatuses: optional(list("The pods of all versions together.", subsetStatusSchema)),
  versionedSubsetStatuses: optional(
    mapOf(
      "The same for each version of the pods. Each version gets the full limits.",
      leaf<readonly SubsetStatus[]>({ type: "array", items: subsetStatusSchema }),
    ),
  ),
});

export type Subset = TypeOf<typeof subsetSchema>;
export type SpreadSpec = TypeOf<typeof specSchema>;
export type SpreadStatus = TypeOf<typeof statusSchema>;
export type WorkloadSpread = CustomResource<SpreadSpec, SpreadStatus>;
export type WorkloadSpreadV1alpha1 = CustomResource<TypeOf<typeof alphaSpecSchema>, SpreadStatus>;

export const WORKLOAD_SPREADS = resource<WorkloadSpread>("apps.kruise.io/v1beta1", "WorkloadSpread", "workloadspreads");
