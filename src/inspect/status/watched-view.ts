/** A view of the watches for a user who may not see everything. It notes what a decision has read. */
import { ApiError, hasCode } from "#kube/errors";
import { type Address, type KubeObject, keyOf } from "#kube/objects";
import { qualifiedName } from "#runtime/cache/access";
import type { Cache } from "#runtime/cache/cache";
import { Store } from "#runtime/cache/store";
import { type Index, Missing, type Source, type View } from "#runtime/view";

const EMPTY = new Store<never>(() => undefined);

/** Names something that a decision can read: one object, one term of an index, or a whole source. */
export type Read = string;

interface Followed {
  readonly id: number;
  readonly indexes: Index<KubeObject>[];
  /** Why it has never been listed. */
  failure?: unknown;
}

export class WatchedView implements View {
  private readonly followed = new Map<Source, Followed>();
  private reads?: Set<Read>;

  /** A source that is `optional` counts as empty if the user may not list it. `onChange` gets the reads that are outdated. */
  constructor(
    private readonly cache: Cache,
    private readonly optional: ReadonlySet<Source>,
    private readonly signal: AbortSignal,
    private readonly onChange: (outdated: readonly Read[]) => void,
  ) {}

  /** Runs a decision, and adds what it reads to `reads`, even if it throws. */
  tracking<T>(reads: Set<Read>, decision: () => T): T {
    this.reads = reads;
    try {
      return decision();
    } finally {
      this.reads = undefined;
    }
  }

  /** Starts the watch, and resolves after its first list, whether that worked or not. */
  async sync(source: Source): Promise<void> {
    const followed = this.follow(source);
    await this.cache.sync(source).catch((error: unknown) => {
      followed.failure = error;
    });
  }

  /** Why the source cannot be read at present. A kind that the cluster does not serve has no objects. */
  failureOf(source: Source): unknown {
    const [informer, { failure }] = [this.cache.informer(source), this.follow(source)];
    if (informer.synced) return undefined;
    if (informer.obstacle === "denied")
      return new ApiError(403, `you may not list and watch ${qualifiedName(source.resource)}`);
    return informer.obstacle === "unserved" ? new ApiError(404, undefined) : failure;
  }

  /** The sources that have been asked for and cannot be read. */
  unreadable(): Source[] {
    return [...this.followed.keys()].filter((source) => this.failureOf(source));
  }

  /** The sources whose watches may fail without the whole being out of date. */
  dispensable(): Source[] {
    return [...this.optional, ...this.unreadable()];
  }

  get<T extends KubeObject>(source: Source<T>, address: Address): T | undefined {
    this.reads?.add(`${this.follow(source).id}/${keyOf(address)}`);
    return this.store(source).get(keyOf(address));
  }

  peek<T extends KubeObject>(source: Source<T>, address: Address): T | undefined {
    return this.get(source, address);
  }

  find<T extends KubeObject>(source: Source<T>, index: Index<T>, term: string): readonly T[] {
    const { id, indexes } = this.follow(source);
    if (!indexes.includes(index as Index<KubeObject>)) indexes.push(index as Index<KubeObject>);
    this.reads?.add(`${id}.${indexes.indexOf(index as Index<KubeObject>)}/${term}`);
    return this.store(source).find(index, term);
  }

  all<T extends KubeObject>(source: Source<T>): readonly T[] {
    this.reads?.add(String(this.follow(source).id));
    return this.store(source).all();
  }

  relist(): never {
    throw new Error("this view only follows its watches");
  }

  ask(): never {
    return this.relist();
  }

  private follow(source: Source): Followed {
    const known = this.followed.get(source);
    if (known) return known;
    const followed: Followed = { id: this.followed.size, indexes: [] };
    this.followed.set(source, followed);
    const { id, indexes } = followed;
    this.cache.informer(source).store.listen((...versions) => {
      for (const object of versions.flatMap((each) => each ?? [])) {
        this.onChange([String(id), `${id}/${keyOf(object.metadata)}`]);
        for (const [i, index] of indexes.entries()) this.onChange(index(object).map((term) => `${id}.${i}/${term}`));
      }
    }, this.signal);
    return followed;
  }

  private store<T extends KubeObject>(source: Source<T>): Store<T> {
    const informer = this.cache.informer(source);
    if (informer.synced) return informer.store;
    const failure = this.failureOf(source);
    if (!failure) throw new Missing(() => this.sync(source));
    if (hasCode(failure, 404) || (hasCode(failure, 403) && this.optional.has(source)))
      return EMPTY as unknown as Store<T>;
    throw failure;
  }
}
