/** The simulated nodes, as controllers on the same runtime as the manager's. */
import { isTrue } from "#kube/conditions";
import { jsonCopy } from "#kube/json";
import { isTerminating, type Node, timestamp, type WholePod } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { CONFIG_MAPS, LEASES, NODES, PODS } from "#kube/resource";
import { type ActionType, act, create, patch, remove } from "#runtime/actions";
import { type Controller, forObject, on, ownerKeys } from "#runtime/feature";
import { microTime } from "#runtime/leader/election";
import type { Plan, PlanContext } from "#runtime/plan";
import { type Index, itself, source } from "#runtime/view";
import { CAPACITY, type KubeletInput, runPod } from "./kubelet.ts";
import { SIMULATED } from "./manifests.ts";
import { byAddress } from "./runtime.ts";

const RENEW_LEASE: ActionType = { what: "renew the lease of" };
const REMOVE_POD: ActionType = { what: "remove pod" };
const REPORT_POD: ActionType = { what: "report on pod" };
const HEARTBEAT = 10_000;
const LEASE_NAMESPACE = "kube-node-lease";

export const nodes = source(NODES, { selector: { matchLabels: { [SIMULATED]: "true" } } });
const leases = source(LEASES, { namespace: LEASE_NAMESPACE });
export const pods = source(PODS);
const configMaps = source(CONFIG_MAPS);
const byNode: Index<WholePod> = ({ spec }) => (spec.nodeName ? [spec.nodeName] : []);

/** Nodes have no address, so that `kubectl logs` and `exec` fail at once instead of dialling some real machine. */
function planNode(node: Node, { view, now, server }: PlanContext): Plan {
  const { name } = node.metadata;
  const lease = view.get(leases, { namespace: LEASE_NAMESPACE, name });
  const due = lease ? Date.parse(lease.spec?.renewTime ?? "") + HEARTBEAT : now;
  const spec = { holderIdentity: name, leaseDurationSeconds: 40, renewTime: microTime(now) };
  const beat = lease
    ? patch(LEASES, lease, { spec })
    : create(LEASES, { metadata: { namespace: LEASE_NAMESPACE, name }, spec });
  const times = { lastHeartbeatTime: timestamp(now), lastTransitionTime: timestamp(now) };
  const ready = {
    ...node.status,
    capacity: node.status?.capacity ?? CAPACITY,
    allocatable: node.status?.allocatable ?? CAPACITY,
    conditions: [
      { type: "Ready", status: "True", reason: "KubeletReady", message: "this node is simulated", ...times },
    ],
    nodeInfo: { ...node.status?.nodeInfo, kubeletVersion: `v1.${server.minor}.0-simulated`, operatingSystem: "linux" },
  };
  return {
    status: isTrue(node.status?.conditions, "Ready") ? undefined : ready,
    actions: now < due ? [] : [act(RENEW_LEASE, name, "it is due", beat)],
    wakeAt: now < due ? due : undefined,
  };
}

export const nodeController: Controller = {
  name: "simulated-node",
  for: on(nodes),
  triggers: [on(leases, ({ metadata }) => [metadata.name])],
  plan: forObject(nodes, planNode),
};

/** Addresses come from 198.18.0.0/15, which is reserved for benchmarks and routed nowhere. */
function address(serial: number): string {
  return `198.${18 + ((serial >> 16) & 1)}.${(serial >> 8) & 255}.${serial & 255}`;
}

export function kubeletController(): Controller {
  // Two pods are planned before either is written, so the cache alone cannot keep their addresses apart.
  let serial = 0;
  function planPod(pod: WholePod, { view, now, server }: PlanContext): Plan {
    if (!view.get(nodes, { name: pod.spec.nodeName ?? "" })) return {};
    let podIP = pod.status?.podIP;
    while (!podIP || (podIP !== pod.status?.podIP && view.find(pods, byAddress, podIP).length > 0))
      podIP = address(++serial);
    const barrier: KubeletInput["barrier"] = (name) =>
      view.get(configMaps, { namespace: pod.metadata.namespace, name })?.data;
    const { status, wakeAt, release } = runPod(pod, { now, server, podIP, barrier });
    const subject = pod.metadata.name;
    // A deletion can be cut off after it has set the grace period to 0, so only a finalizer is a reason not to repeat it.
    if (release && !(pod.metadata.deletionGracePeriodSeconds === 0 && pod.metadata.finalizers)) {
      return {
        actions: [act(REMOVE_POD, subject, "its containers have ended", remove(PODS, pod, 0))],
      };
    }
    const change = isTerminating(pod) ? undefined : mergeDiff(pod.status, jsonCopy(status));
    const writes = change ? [patch(PODS, pod, { status: change }, { subresource: "status" })] : [];
    return {
      actions: change ? [act(REPORT_POD, subject, "its containers changed", ...writes)] : [],
      wakeAt,
    };
  }
  return {
    name: "simulated-kubelet",
    for: on(pods, (pod) => (pod.spec.nodeName ? itself(pod) : [])),
    triggers: [
      on(configMaps, (barrier) => ownerKeys(PODS, barrier), { onDemand: true }),
      on(nodes, ({ metadata }, view) => view.find(pods, byNode, metadata.name).flatMap(itself), {
        matters: () => false,
      }),
    ],
    plan: forObject(pods, planPod),
  };
}
