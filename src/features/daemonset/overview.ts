import { advancedDaemonSetKind } from "../../api/daemonset/kind.ts";
import { selectorText } from "../../kube/selector.ts";
import type { Viewer } from "../../workload/overview.ts";
import { setOverview } from "../../workload/set-overview.ts";
import { advancedDaemonSetSource } from "../../workload/sources.ts";
import { policyOf } from "./policy.ts";

export const daemonSetViewer: Viewer = {
  kind: advancedDaemonSetKind,
  overview(address, view, now) {
    const set = view.get(advancedDaemonSetSource, address);
    if (!set) return undefined;
    const policy = policyOf(set, set.status?.desiredNumberScheduled ?? 0);
    const facts = [
      policy.method,
      `nodes ${policy.replicas}`,
      `partition ${policy.partition}`,
      policy.maxSurge > 0 ? `maxSurge ${policy.maxSurge}` : `maxUnavailable ${policy.maxUnavailable}`,
      ...(policy.selector ? [`updates only ${selectorText(policy.selector)}`] : []),
    ];
    return { facts, ...setOverview(set, policy, view, now) };
  },
};
