/** A namespace, a node that runs pods at once, and meters. It knows the cluster only through its API. */

import { setTimeout as sleep } from "node:timers/promises";
import { jsonCopy } from "#kube/json";
import { keyOf } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import { NAMESPACES, NODES, PODS } from "#kube/resource";
import { Cache } from "#runtime/cache/cache";
import { source } from "#runtime/view";
import { runPod } from "#sandbox/nodes/kubelet";
import { recordOf } from "#sandbox/processes";
import { host, isReady, Namespace } from "../../test/support/cluster.ts";
import { startSandbox } from "../../test/support/sandbox.ts";
import { cpuSeconds, mebibytes, round } from "./process.ts";

const POOL = "trimtab.io/bench";
const ROOM = { cpu: "100k", memory: "1Pi", pods: "1M" };
const REPORTS_AT_ONCE = 16;
/** Writes that come this long after a step are still counted. */
const AFTERMATH = 3000;
/** The scheduler's writes, and heartbeats. */
const NOT_A_CONTROLLERS = /"(binding|events\.k8s\.io|leases|nodes)"/;

/** A pod of ordinary size, which the scheduler has to place. */
export function template(app, image) {
  const env = Array.from({ length: 20 }, (_, i) => ({ name: `SETTING_${i}`, value: `value-${i}-of-${app}` }));
  const probe = { httpGet: { path: "/healthz", port: 8080 } };
  const resources = { requests: { cpu: "100m", memory: "128Mi" }, limits: { cpu: "1", memory: "256Mi" } };
  return {
    metadata: { labels: { app, team: "shop" } },
    spec: {
      nodeSelector: { [POOL]: "true" },
      tolerations: [{ operator: "Exists" }],
      containers: [{ name: "app", image, env, ports: [{ containerPort: 8080 }], readinessProbe: probe, resources }],
    },
  };
}

class Bed {
  #ownWrites = 0;
  #waiting = new Set();
  #busy = new Set();
  /** By image, the number of ready pods. */
  ready = new Map();
  count = 0;

  constructor(ns, pids, allNamespaces) {
    Object.assign(this, { ns, pids, allNamespaces });
  }

  async start() {
    const { client, name, lifetime } = this.ns;
    const status = () => ({
      capacity: ROOM,
      allocatable: ROOM,
      conditions: [{ type: "Ready", status: "True", lastHeartbeatTime: new Date().toISOString() }],
    });
    const taints = [{ key: POOL, effect: "NoSchedule" }];
    this.node = await client.create(NODES, {
      metadata: { name, labels: { [POOL]: "true" } },
      spec: { taints },
      status: status(),
    });
    const beat = setInterval(
      () => client.patch(NODES, { name }, { status: status() }, { subresource: "status" }),
      10_000,
    );
    lifetime.signal.addEventListener("abort", () => clearInterval(beat));
    const [cache, pods] = [
      new Cache(client, host, lifetime.signal, this.allNamespaces ? undefined : name),
      source(PODS),
    ];
    await cache.sync(pods);
    this.store = cache.informer(pods).store;
    this.store.listen((old, next) => {
      for (const [pod, change] of [
        [old, -1],
        [next, 1],
      ].filter(([pod]) => pod)) {
        const image = isReady(pod) && pod.status.containerStatuses[0].image.split("/").at(-1);
        this.ready.set(image, (this.ready.get(image) ?? 0) + change);
        this.count += change;
      }
      if (next?.spec.nodeName) this.#waiting.add(keyOf(next.metadata));
      this.#work();
    }, lifetime.signal);
  }

  #work() {
    for (const key of this.#waiting) {
      if (this.#busy.size >= REPORTS_AT_ONCE) return;
      if (this.#busy.has(key)) continue;
      this.#waiting.delete(key);
      this.#busy.add(key);
      void this.#report(this.store.get(key))
        .catch((error) => error.code === 404 || this.ns.lifetime.signal.aborted || Promise.reject(error))
        .finally(() => this.#busy.delete(key) && this.#work());
    }
  }

  async #report(pod) {
    if (!pod) return;
    const { client, server } = this.ns;
    const { status, release } = runPod(pod, { now: Date.now(), server, podIP: "198.18.0.1" });
    const own = (conditions) =>
      conditions?.filter(({ type }) => !pod.spec.readinessGates?.some((gate) => gate.conditionType === type));
    const change = mergeDiff(
      { ...pod.status, conditions: own(pod.status.conditions) },
      jsonCopy({ ...status, conditions: own(status.conditions) }),
    );
    if (!release && !change) return;
    this.#ownWrites++;
    if (release) await client.delete(PODS, pod, 0);
    else await client.patch(PODS, pod.metadata, { status: change }, { type: "strategic", subresource: "status" });
  }

  async #writes() {
    const { body } = await this.ns.client.send({ method: "GET", path: "/metrics", accept: "text/plain" });
    const lines = body
      .split("\n")
      .filter((line) => /^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(line));
    const all = lines
      .filter((line) => !NOT_A_CONTROLLERS.test(line))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
    return all - this.#ownWrites;
  }

  async until(done) {
    while (!done()) await sleep(20);
  }

  /** `begin` makes `requests` writes of its own. `controller` is `manager` or `kube-controller-manager`. */
  async measure({ controller = "manager", pods, requests = 1 }, begin, done) {
    const pid = this.pids[controller];
    const [writes, cpu, started] = [await this.#writes(), cpuSeconds(pid), performance.now()];
    await begin();
    await this.until(done);
    const seconds = round((performance.now() - started) / 1000);
    await sleep(AFTERMATH);
    const writesPerPod = round(((await this.#writes()) - writes - requests) / pods);
    return { seconds, writesPerPod, cpuSeconds: round(cpuSeconds(pid) - cpu), peakMiB: mebibytes(pid) };
  }
}

/**
 * Runs `work` on a fresh sandbox, or with `BENCH_KUBECONFIG` on that cluster, from which it removes what it made. With
 * `allNamespaces` the node runs every pod of the cluster, which is therefore always a sandbox.
 */
export async function onBed(work, { allNamespaces = false } = {}) {
  const { BENCH_KUBECONFIG, BENCH_MANAGER_PID, BENCH_NATIVE_PID } = process.env;
  const kubeconfig = allNamespaces ? undefined : BENCH_KUBECONFIG;
  const sandbox = kubeconfig ? undefined : await startSandbox(["--nodes=0"]);
  const pidOf = (name, given) => (sandbox ? recordOf(sandbox.layout, name).pid : given);
  const ns = await Namespace.create(sandbox?.layout ?? { kubeconfig });
  const pids = {
    manager: pidOf("manager", BENCH_MANAGER_PID),
    "kube-controller-manager": pidOf("kube-controller-manager", BENCH_NATIVE_PID),
  };
  const bed = new Bed(ns, pids, allNamespaces);
  try {
    await bed.start();
    return await work(bed);
  } finally {
    if (!sandbox) await ns.client.delete(NAMESPACES, await ns.client.get(NAMESPACES, { name: ns.name }));
    if (!sandbox && bed.node) await ns.client.delete(NODES, bed.node);
    await ns.close();
    await sandbox?.stop();
  }
}
