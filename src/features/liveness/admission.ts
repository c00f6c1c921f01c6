/** Takes a new pod's liveness probes from the kubelet. They cannot be put back, so in any doubt they stay. */
import { ANNOTATION, LABEL, LIVENESS_VARIABLE } from "#api/keys";
import { runnableProbe, sealedProbe } from "#api/probes/liveness";
import { celText } from "#kube/cel";
import { parseUserJson } from "#kube/json";
import { type Container, controllerOf, type WholePod, withEntries } from "#kube/objects";
import type { ScopedRule } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Verdict } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { groupOf } from "#workload/owners/controllers";
import { POD_CREATE } from "#workload/pod/requests";
import { whyNoAgent } from "./agents.ts";

const KEY = celText(ANNOTATION.enhancedLiveness);
const OPTS_IN = [
  `has(object.metadata.annotations) && ${KEY} in object.metadata.annotations && object.metadata.annotations[${KEY}] == "true"`,
  'has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.apiVersion.startsWith("apps.kruise.io/"))',
].join(" && ");

export function optsIn(pod: WholePod): boolean {
  const owner = controllerOf(pod);
  return (
    pod.metadata.annotations?.[ANNOTATION.enhancedLiveness] === "true" && groupOf(owner ?? {}) === "apps.kruise.io"
  );
}

/** An invalid probe stays too, so that the API server refuses it in its own words. */
function isMovable(container: Container): boolean {
  return runnableProbe(JSON.stringify(container.livenessProbe), container) !== undefined;
}

function sealed({ livenessProbe, env = [], ...container }: Container): Container {
  const others = env.filter(({ name }) => name !== LIVENESS_VARIABLE);
  return { ...container, env: [...others, { name: LIVENESS_VARIABLE, value: JSON.stringify(livenessProbe) }] };
}

/** Why a pod that opts in would keep all its probes. */
export function whyKept({ spec }: WholePod, context: Context): string | undefined {
  // A container that the agent stops may exit with 0, and only this policy would start it again.
  const restarts = [spec, ...spec.containers].every(({ restartPolicy }) => (restartPolicy || "Always") === "Always");
  return restarts ? whyNoAgent(spec, context) : "the pod's restartPolicy is not Always";
}

function review({ object }: AdmissionRequest, context: Context): Verdict {
  const pod = object as WholePod;
  const probed = optsIn(pod) ? (pod.spec.containers ?? []).filter(({ livenessProbe }) => livenessProbe) : [];
  if (probed.length === 0) return {};
  const why = whyKept(pod, context);
  if (why) return { warnings: [`the liveness probes stay with the kubelet, as ${why}`] };
  const warnings = probed
    .filter((container) => !isMovable(container))
    .map(
      ({ name }) => `the liveness probe of container ${name} stays with the kubelet, as it is invalid or names a host`,
    );
  if (warnings.length === probed.length) return { warnings };
  const containers = pod.spec.containers.map((container) => (isMovable(container) ? sealed(container) : container));
  const saved = containers.flatMap((container) => {
    const livenessProbe = parseUserJson(sealedProbe(container));
    return livenessProbe ? [{ name: container.name, livenessProbe }] : [];
  });
  const annotations = withEntries(pod.metadata.annotations, { [ANNOTATION.savedProbes]: JSON.stringify(saved) });
  return {
    object: { ...pod, metadata: { ...pod.metadata, annotations }, spec: { ...pod.spec, containers } },
    warnings,
  };
}

export const livenessRule: ScopedRule = {
  requests: [POD_CREATE],
  enabled: ({ gates }) => gates.EnhancedLivenessProbe,
  // With no CEL there is one selector for all rules, and a second label would widen it to every pod.
  staticScopes: () => [{ condition: OPTS_IN, fallbackSelector: { matchLabels: { [LABEL.launchPriority]: "true" } } }],
  review,
};
