/** What the node-side parts of features share. It opens no socket, so it also runs on simulated nodes. */
import type { Gates } from "#api/gates";
import type { NodeImage } from "#api/images/node-image";
import type { NodePodProbe } from "#api/probes/schema";
import type { Restart } from "#api/restart/schema";
import type { Client } from "#kube/client/client";
import { hasCode, messageOf } from "#kube/errors";
import { type KubeObject, keyOf, versionOf, type WholePod } from "#kube/objects";
import { mergeDiff } from "#kube/patch";
import type { Resource } from "#kube/resource";
import { backoff } from "#kube/time";
import type { Cache } from "#runtime/cache/cache";
import type { Host } from "#runtime/context";
import { type Requeue, WorkQueue } from "#runtime/controller/queue";
import type { EventRecorder } from "#runtime/telemetry/events";
import type { Metrics } from "#runtime/telemetry/metrics";
import type { Source } from "#runtime/view";
import { type ContainerRuntime, type Login, type PodNetwork, RuntimeUnreachable } from "./runtime.ts";

/** Each holds at least this node's objects. Simulated nodes share wider ones. */
export interface AgentSources {
  readonly nodeImages: Source<NodeImage>;
  readonly nodeProbes: Source<NodePodProbe>;
  readonly restarts: Source<Restart>;
  readonly pods: Source<WholePod>;
}

export interface Agent {
  readonly node: string;
  readonly gates: Gates;
  readonly host: Host;
  readonly client: Client;
  readonly cache: Cache;
  readonly sources: AgentSources;
  readonly events: EventRecorder;
  readonly metrics: Metrics;
  readonly runtime: ContainerRuntime;
  readonly network: PodNetwork;
  readonly signal: AbortSignal;
  /** Unlimited if absent. */
  readonly pullsAtOnce?: number;
  /** Where its pull secrets are, if not in the usual namespace. */
  readonly secretsNamespace?: string;
  /** Credentials for a repository that come with the node rather than with a job. */
  readonly nodeLogins?: (image: string) => Promise<readonly Login[]>;
}

/** One feature's work on a node. It is started once its sources are listed, and runs until the agent's signal aborts. */
export interface AgentPart {
  readonly reads: readonly (keyof AgentSources)[];
  enabled(gates: Gates): boolean;
  start(agent: Agent): void;
}

/** Every key runs by itself, so one that hangs holds up no other. A pass that throws is repeated with back-off. */
export function workQueue({ host, signal }: Agent, part: string, pass: (key: string) => Promise<Requeue>): WorkQueue {
  const setbacks = new Map<string, number>();
  async function work(key: string): Promise<Requeue> {
    const count = setbacks.get(key) ?? 0;
    setbacks.delete(key);
    try {
      return await pass(key);
    } catch (error) {
      // The health check reports an unreachable runtime once, for all keys.
      const expected = hasCode(error, 404, 409) || error instanceof RuntimeUnreachable || signal.aborted;
      host.log[expected ? "debug" : "warn"]({ part, key, error: messageOf(error) }, "pass failed");
      setbacks.set(key, count + 1);
      return { again: backoff(count, 100, 10_000) };
    }
  }
  return new WorkQueue(host.clock, Infinity, work, signal);
}

/** Calls back for what the source holds now, and for each change. `next` is absent for a deletion. */
export function follow<T extends KubeObject>(
  { cache, signal }: Agent,
  source: Source<T>,
  changed: (object: T, change: { old?: T; next?: T }) => void,
): void {
  const { store } = cache.informer(source);
  store.listen((old, next) => {
    const object = next ?? old;
    if (object) changed(object, { old, next });
  }, signal);
  for (const next of store.all()) changed(next, { next });
}

/** Writes statuses, guarded by version, and shows them until the watch has caught up. */
export class StatusWriter<T extends KubeObject & { readonly status?: object }> {
  private readonly written = new WeakMap<T, T>();

  constructor(
    private readonly agent: Agent,
    private readonly source: Source<T>,
  ) {}

  get(key: string): T | undefined {
    const cached = this.agent.cache.informer(this.source).store.get(key);
    return cached && (this.written.get(cached) ?? cached);
  }

  /** Sends nothing if the status is the same. Rejects if the object has changed meanwhile. */
  async write(object: T, status: object): Promise<T> {
    const change = mergeDiff(object.status, status);
    if (!change) return object;
    const { uid, resourceVersion } = object.metadata;
    const body = { metadata: { uid, resourceVersion }, status: change };
    const resource = this.source.resource as Resource<T>;
    const stored = await this.agent.client.patch(resource, object.metadata, body, { subresource: "status" });
    const cached = this.agent.cache.informer(this.source).store.get(keyOf(object.metadata));
    if (cached && versionOf(cached) < versionOf(stored)) this.written.set(cached, stored);
    return stored;
  }
}
