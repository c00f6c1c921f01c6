import { ROLLOUT_GATES, rolloutGateKind } from "#api/rollout-gates/gate";
import { GATE_PROVIDERS, gateProviderKind } from "#api/rollout-gates/provider";
import { GATE_RUNS, type GateRun, gateRunKind, RUN_LABEL } from "#api/rollout-gates/run";
import { type KubeObject, keyOf } from "#kube/objects";
import { JOBS, NAMESPACES, POD_TEMPLATES, SECRETS } from "#kube/resource";
import { ACCESS_REVIEWS } from "#runtime/admission/access-review";
import { webhooksOf } from "#runtime/admission/webhook";
import { type Feature, forObject, labelsChanged, on, specChanged, type Trigger } from "#runtime/feature";
import { allow, allowReconciling, READ } from "#runtime/permissions";
import { byNamespace, type Index, itself, type View } from "#runtime/view";
import { podSource } from "#workload/pod/pod";
import { namespaceSource, rolloutSource } from "#workload/sources";
import { WORKLOAD_KINDS, workloadKey } from "../kinds/kinds.ts";
import { rolloutOf, workloadTriggers } from "../sources.ts";
import { gateRules, providerRules } from "./admission.ts";
import { jobSource } from "./checks/job.ts";
import { planRun } from "./plan.ts";
import { planRuns } from "./runs.ts";
import { gateSource, providerSource, rolloutsNear, runSource, runsByRollout } from "./sources.ts";
import { planGate } from "./status.ts";

const onDemand = { onDemand: true };
const relabelled = { ...onDemand, matters: labelsChanged };

const openByNamespace: Index<GateRun> = (run) => (run.status?.endTime ? [] : byNamespace(run));
const byWorkload: Index<GateRun> = ({ metadata, spec, status }) =>
  status?.endTime ? [] : [workloadKey(metadata.namespace, spec?.workloadRef)];

function gatesIn(namespace: string | undefined, view: View): string[] {
  return view.find(gateSource, byNamespace, namespace ?? "").flatMap(itself);
}

function runsIn(namespace: string | undefined, view: View): string[] {
  return view.find(runSource, byNamespace, namespace ?? "").flatMap(itself);
}

function runsOf({ metadata }: KubeObject, view: View): string[] {
  return view.find(runSource, runsByRollout, keyOf(metadata)).flatMap(itself);
}

function runOfJob({ metadata: { namespace, labels } }: KubeObject): string[] {
  const name = labels?.[RUN_LABEL.run];
  return name ? [keyOf({ namespace, name })] : [];
}

/** Every pod's event comes here, so a namespace with no open run is left at the first look-up. */
function whileOpen(trigger: Trigger): Trigger {
  const isOpen = ({ metadata }: KubeObject, view: View): boolean =>
    view.find(runSource, openByNamespace, metadata.namespace ?? "").length > 0;
  return { ...trigger, keys: (object, view) => (isOpen(object, view) ? trigger.keys(object, view) : []) };
}

function whereGated(keys: Trigger["keys"]): Trigger["keys"] {
  return (object, view) => (gatesIn(object.metadata.namespace, view).length > 0 ? keys(object, view) : []);
}

/** A workload's labels name its hold, and a gate may select by them. `keys` is given the workload's Rollout. */
function onRelabelled(keys: Trigger["keys"]): Trigger[] {
  return WORKLOAD_KINDS.map(({ resource, source }) => {
    const ofRollout = ({ metadata }: KubeObject, view: View): readonly string[] => {
      const rollout = rolloutOf(resource, metadata, view);
      return rollout ? keys(rollout, view) : [];
    };
    return on(source, whereGated(ofRollout), relabelled);
  });
}

export const rolloutGates: Feature = {
  kinds: [rolloutGateKind, gateProviderKind, gateRunKind],
  controllers: [
    {
      name: "rolloutgate-controller",
      for: on(gateSource),
      triggers: [
        on(rolloutSource, ({ metadata }, view) => gatesIn(metadata.namespace, view), {
          matters: (old, next) => labelsChanged(old, next) || specChanged(old, next),
        }),
        ...onRelabelled(({ metadata }, view) => gatesIn(metadata.namespace, view)),
        on(providerSource, (_, view) => view.all(gateSource).flatMap(itself), onDemand),
        on(namespaceSource, ({ metadata }, view) => gatesIn(metadata.name, view), relabelled),
      ],
      plan: forObject(gateSource, planGate),
    },
    {
      name: "gaterun-recorder",
      triggers: [
        on(rolloutSource, whereGated(itself)),
        on(gateSource, rolloutsNear, { matters: specChanged }),
        on(runSource, runsByRollout, { matters: (old, next) => next.status?.endTime !== undefined && old !== next }),
        ...onRelabelled(itself),
      ],
      plan: forObject(rolloutSource, planRuns),
    },
    {
      name: "gaterun-controller",
      for: on(runSource),
      triggers: [
        on(rolloutSource, runsOf),
        on(gateSource, ({ metadata }, view) => runsIn(metadata.namespace, view), { matters: specChanged }),
        on(providerSource, (_, view) => view.all(runSource).flatMap(itself), onDemand),
        on(namespaceSource, ({ metadata }, view) => runsIn(metadata.name, view), relabelled),
        ...onRelabelled(runsOf),
        on(jobSource, runOfJob, onDemand),
        on(podSource, runOfJob, onDemand),
        ...workloadTriggers(runSource, byWorkload).map(whileOpen),
      ],
      plan: forObject(runSource, planRun),
    },
  ],
  webhooks: [...webhooksOf(rolloutGateKind, gateRules), ...webhooksOf(gateProviderKind, providerRules)],
  permissions: [
    allow(ROLLOUT_GATES, READ),
    allow(ROLLOUT_GATES, ["patch"], "status"),
    ...allowReconciling(GATE_RUNS),
    allow(GATE_RUNS, ["create", "delete"]),
    ...[GATE_PROVIDERS, NAMESPACES].map((resource) => allow(resource, READ)),
    allow(JOBS, [...READ, "create", "delete"]),
    allow(SECRETS, ["get"]),
    ...[ACCESS_REVIEWS, POD_TEMPLATES].map((resource) => allow(resource, ["create"])),
  ],
};
