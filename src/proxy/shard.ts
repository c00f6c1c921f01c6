/** One proxy's part of the cluster, as the tables go by. It does no I/O, so the simulation runs it too. */
import type { Place, SubsetOwnership } from "#api/mesh/ownership";
import { dependsOnLabels, includes, knows, namespacesIn, shareOf } from "#api/mesh/ownership";
import { isHandingOver, type Report, type Table } from "#api/mesh/table";
import type { StringMap } from "#kube/objects";
import { type Clock, childController, sleep } from "#kube/time";
import { RelistBarrier } from "./relist-barrier.ts";
import { describe } from "./request.ts";
import { VisibilityTracker } from "./visibility.ts";

/** How long to wait for the table to list a namespace that has just been created. */
const HOLD = 5000;
/** How long after a namespace has gone its last events may still come. */
const AFTERMATH = 60_000;
/** A leader renews far more often than this. */
const LEADER_SILENCE = 30_000;

export interface ShardWrite {
  readonly place: Place;
  /** Absent if they were not read. The write then needs the whole place, also under a table that comes later. */
  readonly labels?: StringMap;
  readonly agent?: string;
  /** Ends a connection that would never end by itself. */
  cut?(): void;
}

export class Shard {
  readonly relistBarrier: RelistBarrier;
  private lost?: string;
  private confirmed = 0;
  private leading?: { readonly since: number; cancel(): void };
  private news = childController();
  private readonly writes = new Set<ShardWrite>();
  private readonly visibility = new Map<string, { readonly place: Place; readonly of: VisibilityTracker }>();
  /** Namespaces that the table lacks, with the times at which they were first and last missed. */
  private readonly absent = new Map<string, { readonly since: number; readonly last: number }>();

  /** `restarted`: an earlier proxy served this operator, and what it showed is not known. */
  constructor(
    public table: Table,
    readonly subset: string,
    private readonly around: { readonly clock: Clock; readonly restarted?: boolean; onChange(): void },
  ) {
    this.relistBarrier = new RelistBarrier(around.clock);
    this.confirm();
  }

  get state(): Omit<Report, "table" | "webhook"> {
    const stale = this.around.restarted ? "its proxy has restarted" : this.lost;
    return { applied: this.confirmed, subset: this.subset, stale, leaderSince: this.leading?.since };
  }

  apply(table: Table): void {
    const before = this.table.routes.flatMap((route) => [...namespacesIn(route).keys()]);
    this.table = table;
    const exists = (namespace: string | undefined): boolean => knows(table, { group: "", resource: "", namespace });
    this.trackAbsences(before, exists);
    const losses = [...this.visibility.values()].flatMap(({ place, of }) =>
      of.review(exists).map((namespace) => describe({ ...place, namespace })),
    );
    // Until the hand-over ends, the change may yet be taken back.
    if (!isHandingOver(table)) this.lost = losses[0] && `it has seen ${losses[0]}, which its subset has lost`;
    for (const write of this.writes) if (!this.mayWrite(write)) write.cut?.();
    this.news.abort();
    this.news = childController();
    this.confirm();
    this.around.onChange();
  }

  unconfirm(): void {
    this.confirmed = 0;
  }

  share(place: Place, agent: string | undefined, use: "read" | "write"): SubsetOwnership {
    return shareOf(this.table, { subset: this.subset, agent }, place, use);
  }

  mayWrite({ place, agent, labels }: ShardWrite): boolean {
    const share = this.share(place, agent, "write");
    return (labels !== undefined || !dependsOnLabels(share)) && includes(share, labels);
  }

  /** Undefined if the write is not allowed. Otherwise call the result once the server can no longer act on it. */
  begin(write: ShardWrite): (() => void) | undefined {
    if (!this.mayWrite(write)) return undefined;
    this.writes.add(write);
    return () => {
      this.writes.delete(write);
      if (this.confirm()) this.around.onChange();
    };
  }

  visibilityOf({ group, resource }: Place, agent: string | undefined): VisibilityTracker {
    const key = JSON.stringify([group, resource, agent]);
    const known = this.visibility.get(key)?.of;
    if (known) return known;
    const shareIn = (namespace: string | undefined): SubsetOwnership =>
      this.share({ group, resource, namespace }, agent, "read");
    const of = new VisibilityTracker(
      shareIn,
      (gained) => this.relistBarrier.begin(gained),
      this.around.restarted === true,
    );
    this.visibility.set(key, { place: { group, resource }, of });
    return of;
  }

  /** Resolves when the table knows the place's namespace, or has had its time to. */
  async learn(place: Place): Promise<void> {
    const { clock } = this.around;
    while (place.namespace !== undefined && !knows(this.table, place)) {
      const since = this.absent.get(place.namespace)?.since ?? clock.elapsed();
      this.absent.set(place.namespace, { since, last: clock.elapsed() });
      if (clock.elapsed() >= since + HOLD) return;
      await sleep(clock, since + HOLD - clock.elapsed(), this.news.signal);
    }
  }

  /** The operator has written its lock, which only the leader does. */
  led(): void {
    const { clock } = this.around;
    const earlier = this.leading;
    earlier?.cancel();
    const cancel = clock.after(LEADER_SILENCE, () => {
      this.leading = undefined;
      this.around.onChange();
    });
    this.leading = { since: earlier?.since ?? clock.now(), cancel };
    if (!earlier) this.around.onChange();
  }

  close(): void {
    this.leading?.cancel();
    this.news.abort();
  }

  private trackAbsences(before: readonly string[], exists: (namespace: string) => boolean): void {
    const now = this.around.clock.elapsed();
    // A stalled hand-over keeps new namespaces out of the table. Objects hidden in them must be shown later.
    const isComplete = !isHandingOver(this.table);
    for (const [namespace, { last }] of this.absent) {
      const forgotten = isComplete && !exists(namespace) && now > last + AFTERMATH;
      if (forgotten) for (const { of } of this.visibility.values()) of.forget(namespace);
      if (forgotten || exists(namespace)) this.absent.delete(namespace);
    }
    // These have been deleted, so there is nothing to wait for.
    for (const namespace of before)
      if (!exists(namespace)) this.absent.set(namespace, { since: now - HOLD, last: now });
  }

  /** Whether the confirmed number has changed. */
  private confirm(): boolean {
    const { serial } = this.table;
    if (this.confirmed === serial || this.around.restarted) return false;
    if ([...this.writes].some((write) => !this.mayWrite(write))) return false;
    this.confirmed = serial;
    return true;
  }
}
