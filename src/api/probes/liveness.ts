/** Liveness probes that the node agent runs in the kubelet's place, and the records of them on a pod. */
import { findCondition } from "#kube/conditions";
import { compact } from "#kube/json";
import type { Container, WholePod } from "#kube/objects";
import type { TypeOf } from "../fields.ts";
import { portNumber } from "../handlers.ts";
import { ANNOTATION, LIVENESS_CONDITION, LIVENESS_VARIABLE } from "../keys.ts";
import { jsonAnnotation, parseShaped } from "../metadata/reader.ts";
import { integer, list, object, text } from "../schema.ts";
import { type Probe, probeSchema } from "./schema.ts";
import { checkProblems } from "./validate.ts";

const SAVED = list("", object("", { name: text(), livenessProbe: probeSchema }));
export type SavedProbe = TypeOf<typeof SAVED>[number];

/** In OpenKruise's format. Whoever may patch the pod can write it, so nothing is run on its word alone. */
export const SAVED_PROBES = jsonAnnotation<readonly SavedProbe[]>(ANNOTATION.savedProbes, "liveness probes", SAVED);

const FAILURE = object("", {
  name: text(),
  containerID: text(),
  restartCount: integer(""),
  since: text(),
  /** The probe's own, or else the pod's. */
  graceSeconds: integer(""),
  message: text(),
});
/** One run of a container that has reached its probe's `failureThreshold`, and has not passed since. */
export type LivenessFailure = TypeOf<typeof FAILURE>;
const FAILURES = list("", FAILURE);

type Conditions = readonly { readonly type: string; readonly message?: string }[] | undefined;

export function failuresIn(conditions: Conditions): readonly LivenessFailure[] {
  const message = findCondition(conditions, LIVENESS_CONDITION.failed)?.message;
  return (message && parseShaped<LivenessFailure[]>(FAILURES, message)) || [];
}

export function adoptedIn(conditions: Conditions): readonly SavedProbe[] {
  return SAVED_PROBES.parse(findCondition(conditions, LIVENESS_CONDITION.adopted)?.message ?? "") ?? [];
}

type Timing = "initialDelaySeconds" | "periodSeconds" | "timeoutSeconds" | "failureThreshold";
export type LivenessProbe = Probe & Readonly<Record<Timing, number>>;

/** With the kubelet's defaults. Two probes that mean the same come out equal. */
export function withProbeDefaults(probe: Probe): LivenessProbe {
  const { exec, httpGet, tcpSocket, grpc, terminationGracePeriodSeconds } = probe;
  return {
    ...compact({
      exec,
      httpGet: httpGet && { ...httpGet, path: httpGet.path || "/", scheme: httpGet.scheme || "HTTP" },
      tcpSocket,
      grpc: grpc && { port: grpc.port, service: grpc.service ?? "" },
      terminationGracePeriodSeconds,
    }),
    initialDelaySeconds: probe.initialDelaySeconds || 0,
    periodSeconds: probe.periodSeconds || 10,
    timeoutSeconds: probe.timeoutSeconds || 1,
    successThreshold: probe.successThreshold || 1,
    failureThreshold: probe.failureThreshold || 3,
  };
}

/** From JSON. Undefined unless it is valid, and goes to a port of the pod's own address. */
export function runnableProbe(written: string | undefined, { ports }: Container): LivenessProbe | undefined {
  const parsed = parseShaped<Probe>(probeSchema, written);
  const probe = parsed && withProbeDefaults(parsed);
  if (!probe || checkProblems("", probe).length > 0) return undefined;
  const { httpGet, tcpSocket, successThreshold, terminationGracePeriodSeconds: grace = 1 } = probe;
  const port = (httpGet ?? tcpSocket)?.port ?? 0;
  return successThreshold === 1 && grace > 0 && portNumber(port, ports) !== undefined ? probe : undefined;
}

/** The probe that admission took from the container. It is in the pod's spec, which nobody can change. */
export function sealedProbe({ env }: Container): string | undefined {
  return env?.findLast(({ name }) => name === LIVENESS_VARIABLE)?.value;
}

/** A copy made by `kubectl debug` has the variable, but no owner or annotation, and is meant to have no probes. */
export function hasSavedProbes({ metadata, spec }: WholePod): boolean {
  if (metadata.annotations?.[ANNOTATION.savedProbes] !== undefined) return true;
  return metadata.ownerReferences !== undefined && spec.containers.some(sealedProbe);
}

/** What the node agent runs, by container. */
export function agentProbes(pod: WholePod): Map<Container, LivenessProbe> {
  const { spec, status } = pod;
  if (!hasSavedProbes(pod) && adoptedIn(status?.conditions).length === 0) return new Map();
  const adopted = adoptedIn(status?.conditions);
  return new Map(
    spec.containers.flatMap((container) => {
      const inherited = adopted.find(({ name }) => name === container.name)?.livenessProbe;
      const written = sealedProbe(container) ?? (inherited && JSON.stringify(inherited));
      const probe = written && !container.livenessProbe ? runnableProbe(written, container) : undefined;
      return probe ? [[container, probe] as const] : [];
    }),
  );
}
