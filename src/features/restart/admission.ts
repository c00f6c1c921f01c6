/** Checks a request against its pod, fills in what the agent needs, and spends the pod's budget. */

import type { Handler } from "#api/handlers";
import { GATE_CONDITION } from "#api/keys";
import { restartKind } from "#api/restart/kind";
import type { Restart, RestartContainer, RestartSpec } from "#api/restart/schema";
import { nodeLabel, RESTART_LABEL, SIDECAR_TERMINATED, specSchema, UNREADY_ACQUIRED } from "#api/restart/schema";
import { shapeProblems } from "#api/schema-check";
import { findCondition } from "#kube/conditions";
import { compact, jsonEqual } from "#kube/json";
import { isSubdomain, type KubeObject, type WholePod } from "#kube/objects";
import {
  describeProblem,
  duplicates,
  forbidden,
  ifNegative,
  invalid,
  type Problem,
  problemsOf,
  required,
  unlessOneOf,
} from "#kube/problem";
import { NODES, PODS } from "#kube/resource";
import type { Reservation } from "#runtime/admission/reservations/reservation";
import { type AdmissionRequest, type Verdict, type Webhook, webhooksOf } from "#runtime/admission/webhook";
import { liveView } from "#runtime/cache/live-view";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { guarded } from "#workload/agent/admission";
import { isAgentless, isVirtual, VIRTUAL_NODE } from "#workload/agent/nodes";
import { budgetOf } from "#workload/budget/coverage";
import { failedContainersOf, gatesForRequest } from "#workload/budget/liveness";
import { budgetReservation, maySpend } from "#workload/budget/reservation";
import { isActive, slimPod } from "#workload/pod/pod";

const NO_DEADLINE =
  "spec.activeDeadlineSeconds: with no deadline, a container that never gets ready again blocks later requests for this pod";
const NO_GATE = `spec.strategy.unreadyGracePeriodSeconds: the pod has no ${GATE_CONDITION.podReady} readiness gate, so it stays in its Services during the wait`;

function specProblems({
  podName,
  containers,
  strategy = {},
  activeDeadlineSeconds: deadline,
  ttlSecondsAfterFinished,
}: RestartSpec): Problem[] {
  return problemsOf(
    !isSubdomain(podName) && invalid("spec.podName", podName, "not the name of a pod"),
    !(containers.length > 0) && required("spec.containers"),
    duplicates("spec.containers", containers, ({ name }) => name),
    deadline !== undefined && deadline < 3 && invalid("spec.activeDeadlineSeconds", deadline, "must be at least 3"),
    ifNegative("spec.ttlSecondsAfterFinished", ttlSecondsAfterFinished),
    ifNegative("spec.strategy.terminationGracePeriodSeconds", strategy.terminationGracePeriodSeconds),
    ifNegative("spec.strategy.unreadyGracePeriodSeconds", strategy.unreadyGracePeriodSeconds),
    unlessOneOf("spec.strategy.failurePolicy", strategy.failurePolicy || undefined, ["Fail", "Ignore"]),
  );
}

function filled(name: string, { spec, status }: WholePod): RestartContainer {
  const { lifecycle, ports } = spec.containers.find((each) => each.name === name) ?? {};
  const { exec, httpGet, tcpSocket } = lifecycle?.preStop ?? {};
  const { containerID, restartCount = 0 } = status?.containerStatuses?.find((each) => each.name === name) ?? {};
  return {
    name,
    preStop: compact({ exec, httpGet, tcpSocket }) as Handler | undefined,
    ports: httpGet && ports,
    statusContext: containerID ? { containerID, restartCount } : undefined,
  };
}

/** kubectl-kruise copies the hook and the ports from the pod, which does no harm. */
function containerProblems(field: string, given: RestartContainer, pod: WholePod): Problem[] {
  const { name } = given;
  const actual = filled(name, pod);
  const ports = pod.spec.containers.find((each) => each.name === name)?.ports;
  const allowed = { preStop: actual.preStop ?? {}, ports, statusContext: undefined };
  const supplied = (["preStop", "ports", "statusContext"] as const)
    .filter((key) => given[key] !== undefined && !jsonEqual(given[key], allowed[key]))
    .map((key) => forbidden(`${field}.${key}`, "it is filled in from the pod"));
  const names = pod.spec.containers.map((each) => each.name);
  const why = names.includes(name)
    ? "this container has not started yet"
    : `the pod's containers are ${names.join(", ")}`;
  return actual.statusContext ? supplied : [...supplied, invalid(`${field}.name`, name, why)];
}

function podProblems({ podName, containers }: RestartSpec, pod: WholePod, node: KubeObject | undefined): Problem[] {
  const refuse = (why: string): Problem[] => [invalid("spec.podName", podName, why)];
  if (!pod.spec.nodeName) return refuse("the pod has no node yet");
  if (!node) return refuse(`the pod's node ${pod.spec.nodeName} does not exist`);
  // A virtual node's provider may carry out the request itself.
  if (isAgentless(node) && !isVirtual(node)) return refuse(`no agent can run on the pod's node ${pod.spec.nodeName}`);
  if (!isActive(slimPod(pod)) && !findCondition(pod.status?.conditions, SIDECAR_TERMINATED))
    return refuse("the pod has finished or is being deleted");
  return containers.flatMap((container, i) => containerProblems(`spec.containers[${i}]`, container, pod));
}

function warningsOf({ activeDeadlineSeconds, strategy }: RestartSpec, { spec }: WholePod): string[] {
  const gated = spec.readinessGates?.some(({ conditionType }) => conditionType === GATE_CONDITION.podReady);
  return [
    ...(activeDeadlineSeconds === undefined ? [NO_DEADLINE] : []),
    ...(strategy?.unreadyGracePeriodSeconds !== undefined && !gated ? [NO_GATE] : []),
  ];
}

function badRequest(problems: readonly Problem[]): Verdict {
  const message = `the ContainerRecreateRequest is invalid: ${problems.slice(0, 20).map(describeProblem).join("; ")}`;
  return { refusal: { code: 400, reason: "BadRequest", message } };
}

/** A job's sidecars are stopped for free, since a pod whose main containers have ended is not ready. */
function reservationsFor(pod: WholePod, username: string, { view, gates }: Context): Reservation[] {
  const disruption = { pod: slimPod(pod), operation: "UPDATE" } as const;
  const budget = maySpend(disruption, gates) && budgetOf(view, disruption.pod, liveView(view, pod.metadata.namespace));
  return budget ? [budgetReservation(budget, disruption, username)] : [];
}

/** The spec is the same in both versions, so nothing is converted. */
function admit({ object, oldObject, namespace, userInfo }: AdmissionRequest, context: Context): Verdict {
  if (oldObject || !object) return {};
  const { spec, metadata } = object as Restart;
  const misshapen = spec ? shapeProblems(specSchema, spec, "spec") : [required("spec")];
  const written = misshapen.length > 0 ? misshapen : specProblems(spec);
  if (written.length > 0) return badRequest(written);
  const pod = readLive(context.view, PODS, { namespace, name: spec.podName });
  if (!pod) return badRequest([invalid("spec.podName", spec.podName, "there is no such pod")]);
  const { nodeName = "", terminationGracePeriodSeconds } = pod.spec;
  const node = nodeName ? readLive(context.view, NODES, { name: nodeName }) : undefined;
  const problems = podProblems(spec, pod, node);
  if (problems.length > 0) return badRequest(problems);
  const labels = {
    ...metadata.labels,
    [RESTART_LABEL.podUid]: pod.metadata.uid,
    [RESTART_LABEL.node]: nodeLabel(nodeName),
    [RESTART_LABEL.active]: "true",
    ...(isVirtual(node) && VIRTUAL_NODE),
  };
  const strategy = {
    terminationGracePeriodSeconds,
    ...spec.strategy,
    failurePolicy: spec.strategy?.failurePolicy || "Fail",
  };
  const containers = spec.containers.map(({ name }) => filled(name, pod));
  const failed = failedContainersOf(object);
  // The manager decided from its cache, and the run that failed its probe may have ended since.
  if (failed && containers.some(({ statusContext }) => !failed.includes(statusContext?.containerID ?? "")))
    return {
      refusal: { code: 409, reason: "Conflict", message: "the container that failed its probe has been replaced" },
    };
  const gates = gatesForRequest(object, context.gates);
  return {
    object: { ...object, metadata: { ...metadata, labels }, spec: { ...spec, strategy, containers } },
    warnings: warningsOf(spec, pod),
    reservations: reservationsFor(pod, userInfo?.username ?? "", { ...context, gates }),
  };
}

function frozen(old: KubeObject, next: KubeObject, { resource }: AdmissionRequest): string | undefined {
  if (!jsonEqual((old as Restart).spec, (next as Restart).spec)) return "spec: Forbidden: it cannot change";
  const label = [RESTART_LABEL.podUid, RESTART_LABEL.node].find(
    (key) => old.metadata.labels?.[key] !== next.metadata.labels?.[key],
  );
  if (label) return `metadata.labels[${label}]: Forbidden: it cannot change`;
  const [since, now] = [old, next].map(({ metadata }) => metadata.annotations?.[UNREADY_ACQUIRED]);
  const moved = resource.version === "v1alpha1" && since !== undefined && since !== now;
  return moved ? `metadata.annotations[${UNREADY_ACQUIRED}]: Forbidden: it cannot change` : undefined;
}

const entries = webhooksOf(restartKind, { defaults: ({ object }) => object });

export const WEBHOOKS: readonly Webhook[] = guarded(
  entries.map((entry) => ({ ...entry, review: admit })),
  ["KruiseDaemon"],
  frozen,
);
