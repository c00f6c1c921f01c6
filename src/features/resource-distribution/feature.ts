import { distributionKind } from "#api/resource-distribution/kind";
import { DISTRIBUTIONS } from "#api/resource-distribution/schema";
import { isTerminating } from "#kube/objects";
import { CONFIG_MAPS, NAMESPACES, SECRETS } from "#kube/resource";
import { ACCESS_REVIEWS } from "#runtime/admission/access-review";
import { type Controller, type Feature, forObject, labelsChanged, on, ownerKeys } from "#runtime/feature";
import { allow, allowReconciling, MANAGE, READ } from "#runtime/permissions";
import { itself } from "#runtime/view";
import { namespaceSource } from "#workload/sources";
import { WEBHOOKS } from "./admission.ts";
import { KEY_SECRET, planKey } from "./approval.ts";
import { planDistribution } from "./plan.ts";
import { COPY_SOURCES, distributionSource } from "./sources.ts";
import { selected } from "./targets.ts";

const gate = "ResourceDistributionGate";

/** It runs while the gate is off too, only to say so in the status, and then watches no copy. */
const distributionController: Controller = {
  name: "resourcedistribution-controller",
  for: on(distributionSource),
  triggers: [
    on(
      namespaceSource,
      (namespace, view) =>
        view
          .all(distributionSource)
          .filter(({ spec }) => selected(spec?.targets ?? {}, [namespace]).includes(namespace.metadata.name))
          .flatMap(itself),
      {
        matters: (old, next) => labelsChanged(old, next) || isTerminating(old) !== isTerminating(next),
        onDemand: true,
      },
    ),
    ...Object.values(COPY_SOURCES).map((source) =>
      on(source, (copy) => ownerKeys(DISTRIBUTIONS, copy), { onDemand: true }),
    ),
  ],
  plan: forObject(distributionSource, planDistribution),
  statusIsReport: true,
};

/** Admission needs the key before any distribution exists. Every cluster has the namespace `default` to start it. */
const keyController: Controller = {
  name: "resourcedistribution-key-controller",
  enabled: ({ gates }) => gates[gate],
  triggers: [on(namespaceSource, ({ metadata }) => (metadata.name === "default" ? [KEY_SECRET] : []))],
  plan: (_, context) => planKey(context),
};

export const resourceDistribution: Feature = {
  kinds: [distributionKind],
  controllers: [distributionController, keyController],
  webhooks: WEBHOOKS,
  optionalGates: [gate],
  removal: { dependents: [SECRETS, CONFIG_MAPS] },
  permissions: [
    ...allowReconciling(DISTRIBUTIONS),
    ...[
      allow(SECRETS, MANAGE),
      allow(CONFIG_MAPS, MANAGE),
      allow(NAMESPACES, READ),
      allow(ACCESS_REVIEWS, ["create"]),
    ].map((rule) => ({ ...rule, gate }) as const),
  ],
};
