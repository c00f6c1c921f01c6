import type { Client } from "#kube/client/client";
import type { KubeObject } from "#kube/objects";
import { type Resource, sameResource } from "#kube/resource";
import { backoff, sleep } from "#kube/time";
import type { Host, Settings } from "../context.ts";
import { namespaceOf, type Source } from "../view.ts";
import { Informer } from "./informer.ts";

/** One program's watches. Each starts when something first needs it, and runs until the signal aborts. */
export class Cache {
  private readonly informers = new Map<Source, unknown>();
  private readonly followers = new Set<(source: Source) => void>();
  private readonly client: Client;

  constructor(
    client: Client,
    private readonly host: Host,
    private readonly signal: AbortSignal,
    private readonly onlyNamespace?: string,
    private readonly flags: Settings["flags"] = {},
  ) {
    this.client = client.until(signal);
  }

  /** The source's informer, which may not have started. */
  informer<T extends KubeObject>(source: Source<T>): Informer<T> {
    if (!this.informers.has(source)) {
      const namespace = namespaceOf(source, this.flags) ?? this.onlyNamespace;
      this.informers.set(source, new Informer(source, this.client, this.host, namespace));
      for (const follow of this.followers) follow(source);
    }
    return this.informers.get(source) as Informer<T>;
  }

  /** Calls back for each object that any informer holds or comes to hold, and again when it changes. */
  listen(
    listener: (resource: Resource, old: KubeObject | undefined, next: KubeObject) => void,
    signal: AbortSignal,
  ): void {
    if (signal.aborted) return;
    const follow = (source: Source): void => {
      const { store } = this.informer(source);
      for (const object of store.all()) listener(source.resource, undefined, object);
      store.listen((old, next) => next && listener(source.resource, old, next), signal);
    };
    for (const source of this.informers.keys()) follow(source);
    this.followers.add(follow);
    signal.addEventListener("abort", () => this.followers.delete(follow), { once: true });
  }

  /** The running informers, or those of one resource. */
  running(resource?: Resource): Informer<KubeObject>[] {
    return [...this.informers.keys()]
      .filter((source) => !resource || sameResource(source.resource, resource))
      .map((source) => this.informer(source))
      .filter((informer) => informer.started);
  }

  /** Rejects if the source cannot be listed at present. */
  sync(source: Source): Promise<void> {
    return this.informer(source).sync(this.signal);
  }

  /** Resolves with a time up to which the source's informer then has everything, in one namespace or in all. */
  async relist(source: Source, namespace?: string): Promise<number> {
    const time = this.host.clock.now();
    await this.sync(source);
    await this.informer(source).refresh(namespace);
    return time;
  }

  /** Those of the sources that are not off. */
  readable(sources: readonly Source[]): Source[] {
    return sources.filter((source) => !this.informer(source).isOff);
  }

  /** Waits as long as it takes, as for a permission that is not granted yet. The watches log why they fail. */
  untilSynced(sources: readonly Source[], signal: AbortSignal): Promise<void> {
    return this.untilListed(() => sources, signal);
  }

  /** The same, but it does not wait for a source that is off. */
  untilSyncedOrOff(sources: readonly Source[], signal: AbortSignal): Promise<void> {
    return this.untilListed(() => this.readable(sources), signal);
  }

  private async untilListed(sources: () => readonly Source[], signal: AbortSignal): Promise<void> {
    for (let attempt = 0; !signal.aborted; attempt++) {
      const results = await Promise.allSettled(sources().map((source) => this.sync(source)));
      if (results.every(({ status }) => status === "fulfilled")) return;
      await sleep(this.host.clock, backoff(attempt, 50, 1000), signal);
    }
  }
}
