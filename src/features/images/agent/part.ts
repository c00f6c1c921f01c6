/** Pulls what the node's NodeImage lists, and reports in its status. */
import { NODE_IMAGES, type NodeImage, statusOf, summarize, type Tag, type TagStatus } from "#api/images/node-image";
import { imageName } from "#api/images/reference";
import { TokenBucket } from "#kube/client/limits";
import { jsonEqual } from "#kube/json";
import { timestamp } from "#kube/objects";
import { childController } from "#kube/time";
import type { Requeue, WorkQueue } from "#runtime/controller/queue";
import { applyEffects } from "#runtime/telemetry/effects";
import { metricSpec } from "#runtime/telemetry/metrics";
import { type Agent, type AgentPart, follow, StatusWriter, workQueue } from "#workload/agent/agent";
import { pullFailed } from "../events.ts";
import { pullTag, type Wanted } from "./pull.ts";

const COMPONENT = "kruise-daemon-imagepuller";
const PULLS = metricSpec("trimtab_daemon_pulls_total", "Pulls that have ended.", ["result"]);

interface PullTask {
  readonly key: string;
  readonly cancel: AbortController;
  wanted: Wanted;
  status: TagStatus;
}

/** A tag that is removed and added again restarts at version 0, so its creation time is part of its identity. */
function identity(key: string, { tag, version = 0, createdAt }: Tag): string {
  return JSON.stringify([key, tag, version, createdAt]);
}

class Puller {
  readonly queue: WorkQueue;
  private readonly tasks = new Map<string, PullTask>();
  private readonly nodeImages: StatusWriter<NodeImage>;
  private readonly writes: TokenBucket;

  constructor(private readonly agent: Agent) {
    this.queue = workQueue(agent, COMPONENT, () => this.pass());
    this.nodeImages = new StatusWriter(agent, agent.sources.nodeImages);
    this.writes = new TokenBucket(agent.host.clock, 0.5, 5);
  }

  private async pass(): Promise<Requeue> {
    const node = this.nodeImages.get(this.agent.node);
    this.assign(node);
    if (!node) return {};
    const tasks = [...this.tasks.values()];
    const inPhase = (phase: string): PullTask[] => tasks.filter(({ status }) => status.phase === phase);
    const room = (this.agent.pullsAtOnce ?? tasks.length) - inPhase("Pulling").length;
    for (const task of inPhase("Waiting").slice(0, Math.max(room, 0))) void this.run(task, node);
    const status = summarize(
      node,
      (key, tag) => this.tasks.get(identity(key, tag))?.status ?? statusOf(node, key, tag),
    );
    if (jsonEqual(status, node.status)) return {};
    const again = this.writes.take();
    if (again > 0) return { again };
    await this.nodeImages.write(node, status);
    return {};
  }

  /** There is a task for each tag whose end the status does not show yet. */
  private assign(node: NodeImage | undefined): void {
    const open = new Set<string>();
    for (const [key, entry] of Object.entries(node?.spec?.images ?? {})) {
      for (const tag of entry.tags) {
        const stored = node && statusOf(node, key, tag);
        if (stored?.completionTime) continue;
        const id = identity(key, tag);
        const wanted = { image: imageName({ key, tag: tag.tag }), entry, tag };
        const status = { tag: tag.tag, version: tag.version, phase: "Waiting", startTime: stored?.startTime };
        const task = this.tasks.get(id) ?? { key, cancel: childController(this.agent.signal), wanted, status };
        task.wanted = wanted;
        this.tasks.set(id, task);
        open.add(id);
      }
    }
    for (const [id, { cancel }] of this.tasks) {
      if (open.has(id)) continue;
      cancel.abort();
      this.tasks.delete(id);
    }
  }

  private async run(task: PullTask, node: NodeImage): Promise<void> {
    const { agent } = this;
    const { clock } = agent.host;
    const since = task.status.startTime ? Date.parse(task.status.startTime) : clock.now();
    task.status = { ...task.status, phase: "Pulling", startTime: timestamp(since) };
    const outcome = await pullTag(agent, () => task.wanted, since, task.cancel.signal);
    if (task.cancel.signal.aborted) return;
    const { image, tag } = task.wanted;
    const ended = { ...task.status, completionTime: timestamp(clock.now()) };
    if ("id" in outcome) {
      task.status = { ...ended, phase: "Succeeded", progress: 100, imageID: `${task.key}@${outcome.id}` };
      const notice = { type: "Normal", reason: "PullImageSucceed", message: `the node has ${image}` } as const;
      agent.events.emit(COMPONENT, { resource: NODE_IMAGES, object: node }, notice);
    } else {
      task.status = { ...ended, phase: "Failed", message: outcome.error };
      applyEffects(pullFailed(node, tag, image, outcome.error), COMPONENT, agent);
    }
    agent.metrics.counter(PULLS).inc({ result: task.status.phase });
    this.queue.add(agent.node);
  }
}

export const imagePuller: AgentPart = {
  reads: ["nodeImages"],
  enabled: () => true,
  start(agent) {
    const { queue } = new Puller(agent);
    follow(agent, agent.sources.nodeImages, ({ metadata: { name } }) => name === agent.node && queue.add(name));
  },
};
