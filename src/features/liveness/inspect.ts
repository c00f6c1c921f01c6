/** What `why` and `doctor` know about enhanced liveness. */
import { BUDGETS } from "#api/budget/schema";
import { ANNOTATION } from "#api/keys";
import { read } from "#api/metadata/reader";
import { agentProbes, hasSavedProbes, SAVED_PROBES, sealedProbe } from "#api/probes/liveness";
import { isCompleted } from "#api/restart/schema";
import { some } from "#kube/lists";
import type { WholePod } from "#kube/objects";
import type { Context } from "#runtime/context";
import { waitReason } from "#runtime/plan";
import { livenessFailures } from "#workload/pod/liveness";
import { isActive, type Pod, slimPod } from "#workload/pod/pod";
import { nodeSource, restartSource } from "#workload/sources";
import type { Fact } from "#workload/status/inspector";
import { RESTARTING } from "#workload/status/wait-reasons";
import { optsIn, whyKept } from "./admission.ts";
import { agentCoverage } from "./agents.ts";
import { AWAITING_TURN, byRequestNamespace, pacingBudget, unrecoveredBeside } from "./plan.ts";

export { hasSavedProbes };

const NOT_RUN = waitReason("LivenessProbeNotRun", "remove that cause, or recreate the pod");
const WITH_KUBELET = waitReason(
  "LivenessProbeWithKubelet",
  "keep the pod to nodes that have an agent, and recreate it",
);

interface UnrunProbes {
  readonly containers: readonly string[];
  /** Completes "because …". */
  readonly why: string;
}

/** The containers whose liveness probes were taken from the kubelet, and that nothing runs. */
export function unrunProbes(pod: WholePod, context: Context): UnrunProbes | undefined {
  const { metadata, spec } = pod;
  const saved = read(SAVED_PROBES, metadata)?.map(({ name }) => name) ?? [];
  const stripped = spec.containers.filter(
    (each) => !each.livenessProbe && (saved.includes(each.name) || sealedProbe(each)),
  );
  if (stripped.length === 0 || !hasSavedProbes(pod) || !spec.nodeName || !isActive(slimPod(pod))) return undefined;
  const node = context.view.get(nodeSource, { name: spec.nodeName });
  if (node && agentCoverage(context)?.(node) === false)
    return { containers: stripped.map(({ name }) => name), why: "their node has no node agent" };
  const run = agentProbes(pod);
  const containers = stripped.filter((each) => !run.has(each)).map(({ name }) => name);
  const unconfirmed =
    metadata.annotations?.[ANNOTATION.runSavedProbes] === "true"
      ? "no template confirms the saved probes, or they name a host"
      : `nobody has asked for that with the pod annotation ${ANNOTATION.runSavedProbes}=true`;
  const why = context.gates.EnhancedLivenessProbe ? unconfirmed : "the gate EnhancedLivenessProbe is off";
  return containers.length > 0 ? { containers, why } : undefined;
}

function paceOf(pod: Pod, context: Context): Pick<Fact, "reason" | "message"> {
  const { view } = context;
  const { name, namespace = "" } = pod.metadata;
  const request = view
    .find(restartSource, byRequestNamespace, namespace)
    .find((each) => each.spec?.podName === name && !isCompleted(each));
  if (request) return { reason: RESTARTING, message: `request ${request.metadata.name} is restarting it` };
  const budget = pacingBudget(pod, context);
  if (budget)
    return { reason: AWAITING_TURN, message: `it restarts when ${BUDGETS.kind} ${budget.metadata.name} has room` };
  const down = unrecoveredBeside(pod, view).flatMap(({ metadata }) => (metadata.name === name ? [] : [metadata.name]));
  const holders = down.length > 0 ? `, and ${some(down)} has not recovered` : "";
  return { reason: AWAITING_TURN, message: `with no budget, its workload's pods restart one at a time${holders}` };
}

export function livenessFacts(whole: WholePod, context: Context): Fact[] {
  const pod = slimPod(whole);
  const failing = livenessFailures(pod).map(({ name, since, message }): Fact => {
    const pace = paceOf(pod, context);
    return {
      ...pace,
      since,
      message: `container ${name} fails its liveness probe${message && ` (${message})`}; ${pace.message}`,
    };
  });
  const unrun = unrunProbes(whole, context);
  const asks =
    context.gates.EnhancedLivenessProbe && optsIn(whole) && whole.spec.containers.some((each) => each.livenessProbe);
  // Admission saw the pod before it had a node.
  const kept = asks && whyKept({ ...whole, spec: { ...whole.spec, nodeName: undefined } }, context);
  return [
    ...failing,
    ...(unrun
      ? [
          {
            reason: NOT_RUN,
            message: `nothing runs the liveness probes of ${some(unrun.containers)}, because ${unrun.why}`,
          },
        ]
      : []),
    ...(kept
      ? [
          {
            reason: WITH_KUBELET,
            message: `its liveness probes are the kubelet's, and no budget paces them, as ${kept}`,
          },
        ]
      : []),
  ];
}
