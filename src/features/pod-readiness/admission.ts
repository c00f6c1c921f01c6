import { GATE_CONDITION } from "#api/keys";
import { controllerOf, type WholePod } from "#kube/objects";
import type { ScopedRule } from "#runtime/admission/scope/scope";
import { withReadinessGates } from "#workload/pod/readiness-gates";
import { POD_CREATE } from "#workload/pod/requests";

/** Our workloads give their own pods the gate, so only `KruisePodReadinessGate` brings pods into scope for it. */
export const readinessGateRule: ScopedRule = {
  requests: [POD_CREATE],
  staticScopes: ({ gates }) => (gates.KruisePodReadinessGate ? [{}] : []),
  review({ object }, { gates }) {
    const pod = object as WholePod;
    if (!gates.KruisePodReadinessGate && !controllerOf(pod)?.apiVersion.startsWith("apps.kruise.io/")) return {};
    return { object: { ...pod, spec: withReadinessGates(pod.spec, [GATE_CONDITION.podReady]) } };
  },
};
