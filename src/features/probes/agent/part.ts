/** Runs the probes that the node's NodePodProbe lists, and reports in its status. */
import type { NodePodProbe, NodeProbeStatus } from "#api/probes/schema";
import { TokenBucket } from "#kube/client/limits";
import { compact, jsonEqual } from "#kube/json";
import { PODS } from "#kube/resource";
import type { Requeue, WorkQueue } from "#runtime/controller/queue";
import type { EventNote } from "#runtime/telemetry/events";
import { type Agent, type AgentPart, follow, StatusWriter, workQueue } from "#workload/agent/agent";
import { Prober } from "./prober.ts";

const COMPONENT = "kruise-daemon-podprobe";

/** In characters, for all of a node's results together: they share one object, which must stay small enough to store. */
const ROOM_FOR_MESSAGES = 2 ** 17;

class Probes {
  readonly reports: WorkQueue;
  private readonly checks: WorkQueue;
  /** By the pod's UID and the probe's name. */
  private readonly probers = new Map<string, Prober>();
  private readonly nodeProbes: StatusWriter<NodePodProbe>;
  private readonly writes: TokenBucket;

  constructor(private readonly agent: Agent) {
    this.reports = workQueue(agent, COMPONENT, () => this.report());
    this.checks = workQueue(agent, COMPONENT, (key) => this.check(key));
    this.nodeProbes = new StatusWriter(agent, agent.sources.nodeProbes);
    this.writes = new TokenBucket(agent.host.clock, 1, 5);
  }

  /** A container that stops or is replaced shows at once, however long its probes' periods are. */
  lookAt(podUid: string): void {
    for (const [key, { assignment }] of this.probers) if (assignment.pod.uid === podUid) this.checks.add(key);
  }

  private assign(node: NodePodProbe | undefined): void {
    const unlisted = new Set(this.probers.keys());
    for (const { probes = [], ...pod } of node?.spec?.podProbes ?? []) {
      const stored = node?.status?.podProbeStatuses?.find(({ uid }) => uid === pod.uid)?.probeStates;
      for (const probe of probes) {
        const [key, assignment] = [`${pod.uid}/${probe.name}`, { pod, ...probe }];
        const prober = this.probers.get(key);
        unlisted.delete(key);
        if (prober && jsonEqual(prober.assignment, assignment)) continue;
        if (prober) prober.reassign(assignment);
        else
          this.probers.set(
            key,
            new Prober(
              this.agent,
              assignment,
              stored?.find(({ name }) => name === probe.name),
            ),
          );
        this.checks.add(key);
      }
    }
    for (const key of unlisted) this.probers.delete(key);
  }

  private async check(key: string): Promise<Requeue> {
    const prober = this.probers.get(key);
    if (!prober) return {};
    let { state } = prober;
    const { error } = prober;
    const { name } = prober.assignment;
    const announce = (): void => {
      if (prober.state === state) return;
      this.reports.add(this.agent.node);
      if (prober.state && prober.state.state !== state?.state) {
        const reason = prober.state.state === "Succeeded" ? "KruiseProbeSucceeded" : "KruiseProbeFailed";
        this.emit(prober, {
          type: "Normal",
          reason,
          message: prober.state.message || `the result of probe ${name} is now ${prober.state.state}`,
        });
      }
      ({ state } = prober);
    };
    const again = await prober.step(announce);
    announce();
    if (prober.error && !error)
      this.emit(prober, {
        type: "Warning",
        reason: "KruiseProbeError",
        message: `cannot run probe ${name}: ${prober.error}`,
      });
    return { again };
  }

  private emit({ assignment: { pod } }: Prober, notice: EventNote): void {
    const object = { metadata: { ...pod, resourceVersion: "", creationTimestamp: "" } };
    this.agent.events.emit(COMPONENT, { resource: PODS, object }, notice);
  }

  private statusOf({ spec }: NodePodProbe): NodeProbeStatus {
    // Round to a power of two, so that adding a probe seldom changes how the others' messages are cut.
    const room = 2 ** Math.floor(Math.log2(ROOM_FOR_MESSAGES / Math.max(this.probers.size, 1)));
    const podProbeStatuses = (spec?.podProbes ?? []).flatMap(({ name, namespace, uid, probes = [] }) => {
      const probeStates = probes
        .flatMap((probe) => this.probers.get(`${uid}/${probe.name}`)?.state ?? [])
        .map((state) => ({
          ...state,
          message: state.message?.slice(0, room).replace(/[\ud800-\udbff]$/, "") || undefined,
        }));
      return probeStates.length > 0 ? [{ name, namespace, uid, probeStates }] : [];
    });
    return podProbeStatuses.length > 0 ? { podProbeStatuses } : {};
  }

  private async report(): Promise<Requeue> {
    const node = this.nodeProbes.get(this.agent.node);
    this.assign(node);
    if (!node) return {};
    const status = this.statusOf(node);
    if (jsonEqual(status, compact({ ...node.status }) ?? {})) return {};
    const again = this.writes.take();
    if (again > 0) return { again };
    await this.nodeProbes.write(node, status);
    return {};
  }
}

export const podProber: AgentPart = {
  reads: ["nodeProbes", "pods"],
  enabled: (gates) => gates.PodProbeMarkerGate,
  start(agent) {
    const probes = new Probes(agent);
    follow(
      agent,
      agent.sources.nodeProbes,
      ({ metadata: { name } }) => name === agent.node && probes.reports.add(name),
    );
    follow(agent, agent.sources.pods, ({ metadata, spec }, { old, next }) => {
      if (spec.nodeName === agent.node && !jsonEqual(old?.status?.containerStatuses, next?.status?.containerStatuses))
        probes.lookAt(metadata.uid);
    });
  },
};
