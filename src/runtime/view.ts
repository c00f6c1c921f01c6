import { accepted, type Client } from "../kube/client/client.ts";
import type { ApiRequest, ApiResponse } from "../kube/client/transport.ts";
import { keyOf } from "../kube/meta.ts";
import { type Address, pathOf, type Resource } from "../kube/resource.ts";
import type { KubeObject, List } from "../kube/types.ts";
import type { Cache } from "./cache/cache.ts";
import type { Store } from "./cache/store.ts";
import type { Index, Source } from "./source.ts";

/**
 * The cluster as a plan or rule sees it. When one needs something that is not at hand, the view throws; the runtime
 * fetches it and calls the function again. So never catch an error around a call to the view.
 */
export interface View {
  get<T extends KubeObject>(source: Source<T>, address: Address): T | undefined;
  find<T extends KubeObject>(source: Source<T>, index: Index<T>, term: string): readonly T[];
  /** For kinds with few objects. Pods are looked up through an index. */
  all<T extends KubeObject>(source: Source<T>): readonly T[];
  /** Like `get`, but undefined while the source is not being watched. Triggers may use it. */
  peek<T extends KubeObject>(source: Source<T>, address: Address): T | undefined;
  /** Lists the source again, once in a decision. The cache is then at least as new as the time that this returns. */
  relist(source: Source, namespace?: string): number;
  /** The server's answers to reads or dry runs, fetched together. */
  ask(requests: readonly ApiRequest[]): ApiResponse[];
}

export function askOne(view: Pick<View, "ask">, request: ApiRequest): ApiResponse {
  const [response] = view.ask([request]);
  if (!response) throw new Error(`no answer to ${request.method} ${request.path}`);
  return response;
}

/** An object as the server has it now, bypassing the cache. */
export function readLive<T>(
  view: Pick<View, "ask">,
  resource: Resource<T>,
  address: Address,
  subresource?: string,
): T | undefined {
  const response = askOne(view, { method: "GET", path: pathOf(resource, address, subresource) });
  return response.code === 404 ? undefined : (accepted(response) as T);
}

/** The server's replies to a GET of each object, fetched together. */
export function askFor(view: View, resource: Resource, addresses: readonly Address[]): ApiResponse[] {
  return view.ask(addresses.map((address) => ({ method: "GET", path: pathOf(resource, address) })));
}

/** The objects of a kind as the server has them now, bypassing the cache. */
export function listLive<T>(
  view: Pick<View, "ask">,
  resource: Resource<T>,
  namespace?: string,
  query?: ApiRequest["query"],
): readonly T[] {
  return (
    (accepted(askOne(view, { method: "GET", path: pathOf(resource, { namespace }), query })) as List<T>).items ?? []
  );
}

/** Thrown by a view, and caught by `decide`. */
export class Missing extends Error {
  constructor(readonly fetch: () => Promise<unknown>) {
    super("the view lacks something; the runtime fetches it");
  }
}

const MOST_ROUNDS = 200;

/** Calls a pure function until its view has everything that it asks for. */
export async function decideWith<T>(decision: () => T): Promise<T> {
  for (let round = 1; round <= MOST_ROUNDS; round++) {
    try {
      return decision();
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      await error.fetch();
    }
  }
  throw new Error(`a decision still needed more after ${MOST_ROUNDS} rounds of reads`);
}

/** What the server has said during one decision. */
export class Answers {
  private readonly known = new Map<string, ApiResponse>();

  constructor(private readonly client: Client) {}

  to(requests: readonly ApiRequest[]): ApiResponse[] {
    const unknown = requests.filter((request) => !this.known.has(JSON.stringify(request)));
    if (unknown.length > 0) throw new Missing(() => Promise.all(unknown.map((request) => this.fetch(request))));
    return requests.flatMap((request) => this.known.get(JSON.stringify(request)) ?? []);
  }

  private async fetch(request: ApiRequest): Promise<void> {
    if (request.method !== "GET" && request.query?.dryRun !== "All") throw new Error("a view cannot write");
    this.known.set(JSON.stringify(request), await this.client.send(request));
  }
}

/** A view of the cache for one decision. */
export class CacheView implements View {
  /** The sources that the decision depended on. */
  readonly sources = new Set<Source>();
  /** How many objects it looked at: a measure of its cost that does not depend on the machine. */
  objectsRead = 0;
  private readonly relists = new Map<Source, Map<string | undefined, number>>();
  private readonly answers: Answers;

  constructor(
    private readonly cache: Cache,
    client: Client,
  ) {
    this.answers = new Answers(client);
  }

  decide<T>(decision: () => T): Promise<T> {
    return decideWith(() => {
      this.objectsRead = 0;
      return decision();
    });
  }

  get<T extends KubeObject>(source: Source<T>, address: Address): T | undefined {
    return this.store(source).get(keyOf(address));
  }

  find<T extends KubeObject>(source: Source<T>, index: Index<T>, term: string): readonly T[] {
    return this.counted(this.store(source).find(index, term));
  }

  all<T extends KubeObject>(source: Source<T>): readonly T[] {
    return this.counted(this.store(source).all());
  }

  peek<T extends KubeObject>(source: Source<T>, address: Address): T | undefined {
    return this.cache.informer(source).store.get(keyOf(address));
  }

  relist(source: Source, namespace?: string): number {
    this.store(source);
    const times = this.relists.get(source) ?? new Map<string | undefined, number>();
    this.relists.set(source, times);
    const time = times.get(namespace);
    if (time !== undefined) return time;
    throw new Missing(async () => times.set(namespace, await this.cache.relist(source, namespace)));
  }

  ask(requests: readonly ApiRequest[]): ApiResponse[] {
    return this.answers.to(requests);
  }

  private counted<T>(objects: readonly T[]): readonly T[] {
    this.objectsRead += objects.length;
    return objects;
  }

  private store<T extends KubeObject>(source: Source<T>): Store<T> {
    const informer = this.cache.informer(source);
    this.sources.add(source);
    if (!informer.synced) throw new Missing(() => this.cache.sync(source));
    return informer.store;
  }
}
