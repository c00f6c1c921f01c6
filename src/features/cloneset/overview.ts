import { cloneSetKind } from "../../api/cloneset/kind.ts";
import { cloneSetSource } from "../../workload/sources.ts";
import type { Viewer } from "../../workload/status/overview.ts";
import { setOverview } from "../../workload/status/set-overview.ts";
import { policyOf } from "./policy.ts";

export const cloneSetViewer: Viewer = {
  kind: cloneSetKind,
  overview(address, view, now) {
    const set = view.get(cloneSetSource, address);
    if (!set) return undefined;
    const policy = policyOf(set);
    const facts = [
      policy.method,
      `replicas ${policy.replicas}`,
      `partition ${policy.partition}`,
      `maxUnavailable ${policy.maxUnavailable}`,
      ...(policy.maxSurge > 0 ? [`maxSurge ${policy.maxSurge}`] : []),
    ];
    return { facts, ...setOverview(set, policy, view, now) };
  },
};
