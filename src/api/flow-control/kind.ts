import type { KubeObject } from "#kube/objects";
import { duplicates, ifNegative, invalid, type Problem, problemsOf } from "#kube/problem";
import { resource } from "#kube/resource";
import { nonEmptySelectorProblems } from "#kube/selector";
import { parseDuration } from "#kube/time";
import { condition, labelSelector, type TypeOf } from "../fields.ts";
import { AGE_COLUMN, column, type Kind, version } from "../kind.ts";
import { integer, list, mapOf, object, optional, text, time } from "../schema.ts";

const MOST_RULES = 8;
const LONGEST_INTERVAL = 168 * 3_600_000;

/** Spares the server a record of who wrote each key, at every charge. */
const ATOMIC = { "x-kubernetes-map-type": "atomic" };

const ruleFields = {
  interval: text("The length of the window, such as 90s, 10m or 24h: whole seconds, from 1s to 168h."),
  limit: integer("How many pods may be deleted in any such window. 0 freezes deletions."),
};

const specSchema = object("How fast pods may be deleted, in the whole cluster.", {
  limitRules: list(
    "1 to 8 rules with different intervals. A deletion must fit all of them.",
    object("One window.", ruleFields),
  ),
  whiteListSelector: optional(labelSelector("Pods with these labels are neither counted nor refused.")),
});

const bucketSchema = object("The deletions of one sixtieth of the interval.", {
  end: time("When the bucket ends. It counts for one more interval."),
  count: integer("Deletions charged to it."),
});

const statusSchema = object("The record of recent deletions.", {
  observedGeneration: optional(integer("The generation that the controller last saw.", "int64")),
  observedReset: optional(text("The last value of the reset annotation that emptied the record.")),
  lastChargeTime: optional(time("When a deletion was last charged.")),
  rules: optional(
    list(
      "The usage of each rule.",
      object("One rule's usage.", {
        ...ruleFields,
        used: integer("Deletions that count against the limit."),
        buckets: optional(list("Those deletions by time, oldest first.", bucketSchema)),
      }),
    ),
  ),
  pending: optional({
    ...mapOf("Recent charges by the pod's UID, which may yet be refunded.", time("When it was charged.")),
    ...ATOMIC,
  }),
  reopenTime: optional(time("While tripped, when every rule will have room again.")),
  conditions: optional(list("Tripped is True while any rule is full.", condition)),
});

export type FlowControlSpec = TypeOf<typeof specSchema>;
export type FlowControlStatus = TypeOf<typeof statusSchema>;

export interface FlowControl extends KubeObject {
  readonly spec?: FlowControlSpec;
  readonly status?: FlowControlStatus;
}

export const FLOW_CONTROLS = resource<FlowControl>(
  "policy.kruise.io/v1alpha1",
  "PodDeletionFlowControl",
  "poddeletionflowcontrols",
  "Cluster",
);

export const flowControlKind: Kind<FlowControl> = {
  resource: FLOW_CONTROLS,
  description:
    "A PodDeletionFlowControl limits how many pods may be deleted in the whole cluster within sliding windows.",
  shortNames: ["pdfc"],
  versions: [version("v1alpha1", specSchema, statusSchema)],
  columns: [
    column("TRIPPED", '.status.conditions[?(@.type=="Tripped")].status', "Whether a rule is full."),
    column("REOPENS", ".status.reopenTime", "When every rule will have room."),
    AGE_COLUMN,
  ],
};

/** In milliseconds, or undefined if it is not allowed. */
export function parseInterval(interval: string): number | undefined {
  const length = Math.round(parseDuration(interval) ?? 0);
  return length > 0 && length <= LONGEST_INTERVAL && length % 1000 === 0 ? length : undefined;
}

export function flowControlProblems(
  { limitRules, whiteListSelector }: FlowControlSpec = { limitRules: [] },
): Problem[] {
  const field = "spec.limitRules";
  if (limitRules.length < 1 || limitRules.length > MOST_RULES)
    return [invalid(field, limitRules.length, `must have 1 to ${MOST_RULES} rules`)];
  return [
    ...limitRules.flatMap(({ interval, limit }, i) =>
      problemsOf(
        !parseInterval(interval) &&
          invalid(`${field}[${i}].interval`, interval, "must be whole seconds from 1s to 168h, such as 90s or 1h30m"),
        ifNegative(`${field}[${i}].limit`, limit),
      ),
    ),
    ...duplicates(field, limitRules, ({ interval }) =>
      parseInterval(interval) ? `${(parseInterval(interval) ?? 0) / 1000}s` : interval,
    ),
    ...(whiteListSelector ? nonEmptySelectorProblems("spec.whiteListSelector", whiteListSelector) : []),
  ];
}
