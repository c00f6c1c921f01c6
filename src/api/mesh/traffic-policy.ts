import type { KubeObject } from "#kube/objects";
import { resource } from "#kube/resource";
import type { TypeOf } from "../fields.ts";
import { AGE_COLUMN, type Kind } from "../kind.ts";
import { flag, integer, list, object, optional, text } from "../schema.ts";

const verbs = list('Such as get, list, watch or patch. "*" means all.', text());

const rules = object("Requests, as API Priority and Fairness describes them. Any one rule may match.", {
  resourceRules: optional(
    list(
      "Requests for objects.",
      object("One rule.", {
        verbs,
        apiGroups: list('"" is the core group, and "*" means all.', text()),
        resources: list('Such as pods or pods/status. "*" means all.', text()),
        namespaces: optional(list('"*" means all, but not a request with no namespace.', text())),
        clusterScope: optional(flag("Match requests with no namespace.")),
      }),
    ),
  ),
  nonResourceRules: optional(
    list(
      "Other requests.",
      object("One rule.", { verbs, nonResourceURLs: list('Paths, each with those below it. "*" means all.', text()) }),
    ),
  ),
});

const admissionRule = object('One rule, as in a webhook configuration. "*" means all.', {
  operations: optional(list("CREATE, UPDATE, DELETE or CONNECT.", text())),
  apiGroups: optional(list("API groups.", text())),
  apiVersions: optional(list("API versions.", text())),
  resources: optional(list("Such as pods, pods/status or pods/*.", text())),
  scope: optional(text("Cluster, Namespaced or *.")),
});

const ratePolicy = object("Limits on some requests, counted by each proxy for itself.", {
  rules,
  maxInFlight: optional(integer("How many may be under way at once.")),
  bucket: optional(
    object("A token bucket.", { qps: integer("Tokens added each second."), burst: integer("Tokens that it holds.") }),
  ),
  exponentialBackoff: optional(
    object("Slows down a request that keeps failing, for each verb and object.", {
      baseDelayInMillisecond: integer("The first delay."),
      maxDelayInMillisecond: integer("It doubles up to this."),
      continuouslyFailureTimes: optional(integer("Failures in a row that cause no delay.")),
    }),
  ),
});

const specSchema = object("Which requests to block or slow down.", {
  targetVirtualApps: list(
    "Where it applies.",
    object("One VirtualApp in this namespace.", {
      name: text("Its name."),
      specificSubsets: optional(list('Subsets by name; "" is the default one. None, or "*", means all.', text())),
    }),
  ),
  circuitBreaking: optional(
    object("What to block outright.", {
      apiServer: optional(rules),
      webhook: optional(
        object("Reviews to refuse without asking the operator.", {
          admissionRules: optional(list("Any one may match.", admissionRule)),
        }),
      ),
    }),
  ),
  rateLimiting: optional(
    object("What to slow down.", {
      ratePolicies: optional(list("Every one that matches must admit a request.", ratePolicy)),
    }),
  ),
});

export type RequestRules = TypeOf<typeof rules>;
export type AdmissionRule = TypeOf<typeof admissionRule>;
export type RatePolicy = TypeOf<typeof ratePolicy>;
export type TrafficPolicySpec = TypeOf<typeof specSchema>;

export interface TrafficPolicy extends KubeObject {
  readonly spec: TrafficPolicySpec;
}

export const TRAFFIC_POLICIES = resource<TrafficPolicy>(
  "ctrlmesh.kruise.io/v1alpha1",
  "TrafficPolicy",
  "trafficpolicies",
);

export const trafficPolicyKind: Kind<TrafficPolicy> = {
  resource: TRAFFIC_POLICIES,
  description: "A TrafficPolicy blocks or slows down the requests of a VirtualApp's operator.",
  versions: [
    { name: "v1alpha1", fields: { spec: specSchema, status: { type: "object", description: "It has no fields." } } },
  ],
  columns: [AGE_COLUMN],
};
