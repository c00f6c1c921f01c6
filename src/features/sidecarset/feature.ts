import { ANNOTATION, LABEL } from "#api/keys";
import { sidecarSetKind } from "#api/sidecarset/kind";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { CONFIG_MAPS, NAMESPACES, NODES, PODS, REVISIONS } from "#kube/resource";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Controller, type Feature, labelsChanged, on, underWay } from "#runtime/feature";
import { allow, allowReconciling, MANAGE, READ } from "#runtime/permissions";
import { itself } from "#runtime/view";
import { SPEND_PERMISSIONS } from "#workload/budget/spend";
import { isActive, type Pod, podSource } from "#workload/pod/pod";
import { injectedSets, recordsIn, twinVersion } from "#workload/pod/sidecars";
import { namespaceSource } from "#workload/sources";
import { forWorkload } from "#workload/status/gauges";
import { TEMPLATE_CHECK_PERMISSION } from "#workload/templates/admission";
import { sidecarSetRules } from "./admission.ts";
import { sidecarRevisions } from "./history.ts";
import { planSidecarSet, planWithoutSet } from "./plan.ts";
import { setsReadingNamespaceLabels, sidecarSetSource } from "./selection.ts";

const planExisting = forWorkload(sidecarSetSource, planSidecarSet, ({ status }) => ({
  desired: status?.matchedPods,
  updated: status?.updatedPods,
  available: status?.readyPods,
}));

const controller: Controller = {
  name: "sidecarset-controller",
  statusIsReport: true,
  inDryRun: "whole cluster",
  for: on(sidecarSetSource),
  triggers: [
    on(podSource, injectedSets),
    on(sidecarRevisions, ({ metadata }) => [metadata.labels?.[LABEL.sidecarSet] ?? ""]),
    on(namespaceSource, (_, view) => setsReadingNamespaceLabels(view).flatMap(itself), {
      matters: labelsChanged,
      onDemand: true,
    }),
  ],
  plan: (name, context) =>
    context.view.get(sidecarSetSource, { name }) ? planExisting(name, context) : planWithoutSet(name, context),
};

/** Without a manager, both twins would keep running. */
function handingOver(pod: Pod): string | undefined {
  const hot = isActive(pod) ? Object.keys(recordsIn(pod, ANNOTATION.sidecarWorking) ?? {}) : [];
  const name = hot.find((each) => twinVersion(pod, `${each}-1`) !== "0" && twinVersion(pod, `${each}-2`) !== "0");
  return name && `is in a hot upgrade of sidecar ${name}`;
}

export const sidecarSet: Feature = {
  kinds: [sidecarSetKind],
  controllers: [controller],
  webhooks: webhooksOf(sidecarSetKind, sidecarSetRules),
  removal: { underWay: [underWay(podSource, handingOver)], dependents: [REVISIONS] },
  permissions: [
    ...allowReconciling(SIDECARSETS),
    allow(PODS, [...READ, "patch"]),
    allow(PODS, ["patch"], "status"),
    allow(REVISIONS, MANAGE),
    allow(NAMESPACES, READ),
    allow(NODES, READ),
    allow(CONFIG_MAPS, ["get"]),
    TEMPLATE_CHECK_PERMISSION,
    ...SPEND_PERMISSIONS,
  ],
};
