/** One probe of one container: when it is due, and what its results add up to. */
import type { PodProbes, Probe, ProbeState } from "#api/probes/schema";
import { messageOf } from "#kube/errors";
import { jsonEqual } from "#kube/json";
import { timestamp } from "#kube/objects";
import type { Agent } from "#workload/agent/agent";
import { type HandlerResult, runHandler } from "#workload/agent/handlers";
import { RuntimeUnreachable } from "#workload/agent/runtime";

export interface Assignment {
  readonly pod: Omit<PodProbes, "probes">;
  readonly name: string;
  readonly containerName: string;
  readonly probe: Probe;
}

function atLeastOne(value = 0): number {
  return Math.max(value, 1);
}

function checkOf({ containerName, probe: { exec, httpGet, tcpSocket, grpc } }: Assignment): object {
  return { containerName, exec, httpGet, tcpSocket, grpc };
}

export class Prober {
  private container?: string;
  private checkedAt = -Infinity;
  private run = { passed: false, length: 0 };
  /** Why the runtime could not run the last check, if it could not. */
  error?: string;

  /** `state` begins as stored, so that a restart of the agent changes nothing. */
  constructor(
    private readonly agent: Agent,
    public assignment: Assignment,
    public state?: ProbeState,
  ) {}

  reassign(assignment: Assignment): void {
    const differs = !jsonEqual(checkOf(assignment), checkOf(this.assignment));
    this.assignment = assignment;
    if (differs) this.reset();
  }

  /** Looks at the container, and checks it if that is due. Resolves with the milliseconds until the next look. */
  async step(onReset: () => void): Promise<number> {
    const { clock } = this.agent.host;
    const { assignment } = this;
    const { pod, containerName, probe } = assignment;
    const period = atLeastOne(probe.periodSeconds) * 1000;
    const container = (await this.agent.runtime.containers(pod.uid)).get(containerName);
    if (!container) return period;
    const recordedAt = Date.parse(this.state?.lastProbeTime ?? "") + 1000;
    const replaced = this.container ? this.container !== container.id : container.startedAt > recordedAt;
    if (container.state !== "running") {
      this.run = { passed: false, length: 0 };
      this.publish("Failed", `container ${containerName} is not running, so it cannot be probed`);
      return period;
    }
    this.container = container.id;
    if (replaced) {
      this.reset();
      onReset();
    }
    const early = container.startedAt + atLeastOne(probe.initialDelaySeconds) * 1000 - clock.now();
    const wait = Math.max(early, this.checkedAt + period - clock.elapsed());
    // A timer can fire a moment early.
    if (wait <= 5) {
      this.checkedAt = clock.elapsed();
      const result = await this.check(container.id);
      if (result && jsonEqual(checkOf(assignment), checkOf(this.assignment))) this.count(result);
    }
    if (!this.state) this.publish("Unknown");
    return wait > 5 ? wait : this.checkedAt + period - clock.elapsed();
  }

  private async check(container: string): Promise<HandlerResult | undefined> {
    const { pod, probe } = this.assignment;
    try {
      const result = await runHandler(this.agent, probe, {
        container,
        podIP: pod.IP,
        seconds: atLeastOne(probe.timeoutSeconds),
      });
      this.error = undefined;
      return result;
    } catch (error) {
      if (!(error instanceof RuntimeUnreachable)) this.error = messageOf(error);
      return undefined;
    }
  }

  private count({ passed, message }: HandlerResult): void {
    const { successThreshold, failureThreshold } = this.assignment.probe;
    this.run = { passed, length: passed === this.run.passed ? this.run.length + 1 : 1 };
    if (this.run.length >= atLeastOne(passed ? successThreshold : failureThreshold))
      this.publish(passed ? "Succeeded" : "Failed", message);
  }

  private reset(): void {
    this.run = { passed: false, length: 0 };
    this.checkedAt = -Infinity;
    this.publish("Unknown");
  }

  /** A result that repeats leaves the state as it is, times included, so it causes no write. */
  private publish(state: string, message = ""): void {
    const old = this.state;
    if (old?.state === state && (old.message ?? "") === message) return;
    const lastProbeTime = timestamp(this.agent.host.clock.now());
    const lastTransitionTime = old?.state === state ? old.lastTransitionTime : lastProbeTime;
    this.state = {
      name: this.assignment.name,
      state,
      message: message || undefined,
      lastProbeTime,
      lastTransitionTime,
    };
  }
}
