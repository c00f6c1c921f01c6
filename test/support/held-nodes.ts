/** Nodes whose kubelet is the test's, so that containers become ready only when it says so. */
import { jsonCopy } from "#kube/json";
import { mergeDiff } from "#kube/patch";
import { NODES, PODS } from "#kube/resource";
import { CAPACITY, runPod } from "#sandbox/nodes/kubelet";

const POOL = "example.com/held";

export const ON_HELD_NODES = { nodeSelector: { [POOL]: "true" }, tolerations: [{ operator: "Exists" }] };

export async function createHeldNodes({ client }, count) {
  for (let i = 0; i < count; i++) {
    const labels = { [POOL]: "true", "topology.kubernetes.io/zone": `zone-${i % 2}` };
    await client.create(NODES, {
      metadata: { name: `held-${i}`, labels },
      spec: { taints: [{ key: POOL, effect: "NoSchedule" }] },
      status: { capacity: CAPACITY, allocatable: CAPACITY, conditions: [{ type: "Ready", status: "True" }] },
    });
  }
}

export class HeldKubelet {
  #released = new Set();

  constructor(ns) {
    this.ns = ns;
  }

  /** One round over the namespace's pods. Resolves with them as they were before it. */
  async step() {
    const { ns } = this;
    const pods = await ns.list(PODS);
    for (const pod of pods.filter(({ spec }) => spec.nodeName)) {
      const run = (input) => runPod(input, { now: Date.now(), server: ns.server, podIP: "198.18.0.1" });
      const { status, release } = run(pod);
      if (release) await ns.client.delete(PODS, pod, 0);
      if (pod.metadata.deletionTimestamp) continue;
      const containerStatuses = status.containerStatuses.map((each) => ({
        ...each,
        ready: this.#released.has(each.containerID),
      }));
      const held = containerStatuses.some(({ ready }) => !ready);
      const before = (type) => pod.status.conditions.find((each) => each.type === type && each.status === "False");
      const conditions = status.conditions.map((each) =>
        held && /^(Containers)?Ready$/.test(each.type) ? (before(each.type) ?? { ...each, status: "False" }) : each,
      );
      const change = mergeDiff(pod.status, jsonCopy({ ...status, containerStatuses, conditions }));
      const body = { metadata: { resourceVersion: pod.metadata.resourceVersion }, status: change };
      if (change)
        await ns.patch(PODS, pod.metadata.name, body, { subresource: "status" }).catch((error) => {
          if (![404, 409].includes(error.code)) throw error;
        });
    }
    return pods;
  }

  /** Lets the containers that these pods run now become ready. */
  release(pods) {
    for (const { containerID } of pods.flatMap(({ status }) => status.containerStatuses ?? []))
      this.#released.add(containerID);
  }
}
