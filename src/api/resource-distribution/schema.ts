import type { JsonObject } from "#kube/json";
import { resource } from "#kube/resource";
import { type CustomResource, labelSelector, observedGeneration, type TypeOf } from "../fields.ts";
import { flag, integer, list, object, open, optional, text, time } from "../schema.ts";

const namespaces = object("A list of namespaces.", {
  list: optional(list("The namespaces.", object("One namespace.", { name: optional(text("Its name.")) }))),
});

const targets = {
  allNamespaces: optional(flag("Every namespace is a target.")),
  includedNamespaces: optional({ ...namespaces, description: "Targets by name. They need not exist yet." }),
  excludedNamespaces: optional({ ...namespaces, description: "Never targets, whatever the other fields say." }),
};
const selector = optional(labelSelector("Targets by label, beside the included ones. An empty one matches none."));
const copied = open<JsonObject>("The Secret or ConfigMap to copy, written out. Its own namespace is ignored.");
const [SPEC, TARGETS] = ["What to copy, and where to.", "The namespaces that get a copy."];

export const specSchema = object(SPEC, {
  resource: copied,
  targets: object(TARGETS, { ...targets, namespaceSelector: selector }),
});

export const alphaSpecSchema = object(SPEC, {
  resource: copied,
  targets: object(TARGETS, { ...targets, namespaceLabelSelector: selector }),
});

const condition = {
  type: text("What went wrong, if the status is True."),
  status: text("True or False."),
  reason: optional(text("Why, in one word for programs.")),
  message: optional(text("Why, for people.")),
  lastTransitionTime: optional(time("When its status last changed.")),
};
const failed = optional(list("The namespaces in which it went wrong, sorted: the first 1,000.", text()));
const counts = {
  desired: optional(integer("Target namespaces.")),
  succeeded: optional(integer("Targets that have a current copy.")),
  failed: optional(integer("Targets that lack one.")),
  observedGeneration,
};
const [STATUS, CONDITIONS, CONDITION] = ["How far the copies are.", "What stands in the way.", "One sort of failure."];

export const statusSchema = object(STATUS, {
  ...counts,
  conditions: optional(list(CONDITIONS, object(CONDITION, { ...condition, failedNamespaces: failed }))),
});

export const alphaStatusSchema = object(STATUS, {
  ...counts,
  conditions: optional(list(CONDITIONS, object(CONDITION, { ...condition, failedNamespace: failed }))),
});

export type DistributionStatus = TypeOf<typeof statusSchema>;
export type DistributionCondition = NonNullable<DistributionStatus["conditions"]>[number];
export type Distribution = CustomResource<TypeOf<typeof specSchema>, DistributionStatus>;
export type DistributionV1alpha1 = CustomResource<TypeOf<typeof alphaSpecSchema>, TypeOf<typeof alphaStatusSchema>>;
export type Targets = Distribution["spec"]["targets"];

export const DISTRIBUTIONS = resource<Distribution>(
  "apps.kruise.io/v1beta1",
  "ResourceDistribution",
  "resourcedistributions",
  "Cluster",
);
