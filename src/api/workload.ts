/** Spec fragments that several workload kinds share, with their validation. */

import type { Problem } from "#kube/problem";
import { duplicates, forbidden, ifNegative, invalid, noEffect, problemsOf, required } from "#kube/problem";
import { nonEmptySelectorProblems } from "#kube/selector";
import { labelSelector, podTemplate, type TypeOf } from "./fields.ts";
import { flag, integer, intOrPercent, list, object, optional, stringMap, text } from "./schema.ts";

/** Fields of spec and status that mean the same in each kind that has them. */
export const setFields = {
  replicas: optional(integer("How many pods to run. Default 1.")),
  selector: labelSelector("The set's pods. It must match the template's labels, and cannot be changed."),
  template: podTemplate("The pods to run. Changing it makes a new revision and starts an update."),
  minReadySeconds: optional(integer("Seconds that a pod must have been ready to count as available. Default 0.")),
  revisionHistoryLimit: optional(integer("How many revisions to keep besides those in use. Default 10.")),
  updateType: optional(text("RollingUpdate (the default), or OnDelete to update only pods that someone deletes.")),
  updateRevision: optional(text("The ControllerRevision of the present template.")),
  collisionCount: optional(integer("How often a revision's name was taken. It is part of the next name.")),
  labelSelector: optional(text("The selector as text, for the scale subresource.")),
};

const hookFields = {
  labelsHandler: optional(stringMap("Labels on the pod that are this hook's tokens.")),
  finalizersHandler: optional(list("Finalizers on the pod that are this hook's tokens.", text())),
  markPodNotReady: optional(
    flag("Make the pod unready while it waits at this hook, so that it leaves its Services. Not for preNormal."),
  ),
};

export const lifecycleSchema = object(
  "Points at which a pod waits for another controller, which answers by adding or removing tokens on the pod.",
  {
    preNormal: optional(object("A new pod counts as available only once it bears every token.", hookFields)),
    inPlaceUpdate: optional(
      object(
        "A pod is updated in place only once it bears no token, and is available again with all of them.",
        hookFields,
      ),
    ),
    preDelete: optional(object("The workload deletes a pod only once it bears no token.", hookFields)),
  },
);

export const inPlaceStrategySchema = object("Settings for in-place updates.", {
  gracePeriodSeconds: optional(
    integer("Seconds between making a pod unready and changing its containers, for traffic to drain. Default 0."),
  ),
  imagePreDownloadParallelism: optional(intOrPercent("How many nodes pull a new image ahead of the update at once.")),
  imagePreDownloadTimeoutSeconds: optional(integer("Seconds allowed for pulling an image ahead of the update.")),
  imagePreDownloadMinUpdatedReadyPods: optional(integer("Pull ahead only once this many updated pods are ready.")),
});

export const prioritySchema = object("Which pods are updated first. Use one of the two lists.", {
  weightPriority: optional(
    list(
      "Pods with a larger sum of matching weights go first.",
      object("A weight for some pods.", {
        weight: integer("From 0 to 100."),
        matchSelector: labelSelector("The pods that get this weight."),
      }),
    ),
  ),
  orderPriority: optional(
    list(
      "Pods are grouped by the first listed label that they have. In a group, the larger trailing number goes first.",
      object("A label to order by.", { orderedKey: text("The label's key.") }),
    ),
  ),
});

export const scatterSchema = list(
  "Spaces the pods that bear each label evenly through the update, so that they are not down together.",
  object("A label whose pods are spaced out.", { key: text("The label's key."), value: text("The label's value.") }),
);

export type Lifecycle = TypeOf<typeof lifecycleSchema>;
export type Hook = NonNullable<Lifecycle["preDelete"]>;
export type PriorityStrategy = TypeOf<typeof prioritySchema>;
export type ScatterStrategy = TypeOf<typeof scatterSchema>;

export const DEFAULT_HISTORY_LIMIT = 10;
export const POD_UPDATE_POLICIES = ["ReCreate", "InPlaceIfPossible", "InPlaceOnly"] as const;
export type PodUpdatePolicy = (typeof POD_UPDATE_POLICIES)[number];

export function priorityProblems(field: string, strategy: PriorityStrategy | undefined): Problem[] {
  const { weightPriority = [], orderPriority = [] } = strategy ?? {};
  const both = weightPriority.length > 0 && orderPriority.length > 0;
  return problemsOf(
    both && { field, message: "Forbidden: only one of weightPriority and orderPriority may be set" },
    weightPriority.flatMap(({ weight, matchSelector }, i) => [
      ...(weight < 0 || weight > 100
        ? [invalid(`${field}.weightPriority[${i}].weight`, weight, "must be from 0 to 100")]
        : []),
      ...nonEmptySelectorProblems(`${field}.weightPriority[${i}].matchSelector`, matchSelector),
    ]),
    orderPriority.flatMap(({ orderedKey }, i) =>
      orderedKey ? [] : [required(`${field}.orderPriority[${i}].orderedKey`)],
    ),
  );
}

export function inPlaceStrategyProblems(
  parent: string,
  settings: TypeOf<typeof inPlaceStrategySchema> | undefined,
): Problem[] {
  const field = `${parent}.inPlaceUpdateStrategy.imagePreDownload`;
  const parallelism = settings?.imagePreDownloadParallelism;
  return [
    ...(typeof parallelism === "string"
      ? [invalid(`${field}Parallelism`, parallelism, "must be an integer")]
      : ifNegative(`${field}Parallelism`, parallelism)),
    ...ifNegative(`${field}TimeoutSeconds`, settings?.imagePreDownloadTimeoutSeconds),
    ...ifNegative(`${field}MinUpdatedReadyPods`, settings?.imagePreDownloadMinUpdatedReadyPods),
  ];
}

export function lifecycleProblems(lifecycle: Lifecycle | undefined): Problem[] {
  return lifecycle?.preNormal?.markPodNotReady
    ? [forbidden("spec.lifecycle.preNormal.markPodNotReady", "only inPlaceUpdate and preDelete can make a pod unready")]
    : [];
}

export function lifecycleWarnings(lifecycle: Lifecycle | undefined): Problem[] {
  return (["inPlaceUpdate", "preDelete"] as const).flatMap((name) => {
    const { markPodNotReady, labelsHandler = {}, finalizersHandler = [] } = lifecycle?.[name] ?? {};
    const tokenless = Object.keys(labelsHandler).length + finalizersHandler.length === 0;
    const why = "with no labelsHandler or finalizersHandler, no pod waits at this hook";
    return noEffect(`spec.lifecycle.${name}.markPodNotReady`, markPodNotReady && tokenless, why);
  });
}

export function scatterProblems(field: string, terms: ScatterStrategy | undefined): Problem[] {
  return [
    ...(terms ?? []).flatMap(({ key }, i) => (key ? [] : [required(`${field}[${i}].key`)])),
    ...duplicates(field, terms, ({ key, value }) => `${key}=${value}`),
  ];
}
