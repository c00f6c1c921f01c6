/** The rows of every workload and release, kept up to date. A change costs only the rows that have read what changed. */
import { hasCode, messageOf } from "#kube/errors";
import { jsonEqual } from "#kube/json";
import { sortedSet } from "#kube/lists";
import type { Clock } from "#kube/time";
import { qualifiedName } from "#runtime/cache/access";
import type { Cache } from "#runtime/cache/cache";
import { decideWith } from "#runtime/cache/cache-view";
import { Missing, type Source } from "#runtime/view";
import { podSource } from "#workload/pod/pod";
import { namespaceSource, nodeSource } from "#workload/sources";
import { inspectorOf } from "../catalog.ts";
import type { Row, Target } from "./row.ts";
import {
  byAttention,
  idOf,
  LISTED_KINDS,
  type ListedKind,
  lookUpListed,
  releaserOf,
  rowOf,
  unknownRow,
} from "./rows.ts";
import { type Read, WatchedView } from "./watched-view.ts";

/** Time alone can end `minReadySeconds`, or make an unready pod late. */
const RECHECK = 1000;
const REMEMBERED_REMOVALS = 10_000;

interface Entry {
  readonly kind: ListedKind;
  readonly target: Target;
  reads: ReadonlySet<Read>;
  /** Absent for an object that another row stands for. */
  row?: Row;
  /** The version at which the row last changed. */
  changed: number;
  recheckAt: number;
}

export interface BoardChanges {
  readonly rows: readonly Row[];
  readonly removed: readonly string[];
}

export interface BoardSettings {
  readonly cache: Cache;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly kinds: readonly ListedKind[];
}

export class Board {
  readonly view: WatchedView;
  /** Rises with each change to a row. */
  version = 0;
  private readonly entries = new Map<string, Entry>();
  private readonly readers = new Map<Read, Set<Entry>>();
  private readonly outdated = new Set<Entry>();
  /** By id, the version at which a row went. Those up to `forgotten` are no longer here. */
  private readonly removals = new Map<string, number>();
  private forgotten = 0;
  private unreadable = "";
  private refreshing: Promise<unknown>;

  constructor(private readonly settings: BoardSettings) {
    const { cache, kinds, signal } = settings;
    // A Rollout's row may show a workload of any kind.
    const details = LISTED_KINDS.flatMap(({ viewer }) => viewer.optional ?? []);
    const releases = kinds.filter(({ resource }) => inspectorOf(resource).release).map(({ source }) => source);
    this.view = new WatchedView(
      cache,
      new Set([...details, ...releases, nodeSource, namespaceSource]),
      signal,
      (reads) => {
        for (const read of reads) for (const entry of this.readers.get(read) ?? []) this.outdated.add(entry);
      },
    );
    for (const kind of kinds)
      cache.informer(kind.source).store.listen((old, next) => {
        if (next && !old) this.add(kind, next.metadata);
      }, signal);
    const sources = new Set<Source>([podSource, ...kinds.map(({ source }) => source), ...details]);
    this.refreshing = Promise.all([...sources].map((source) => this.view.sync(source)));
  }

  /** Brings the rows up to date with the watches. It fails if there is nothing that the user may see. */
  refresh(): Promise<void> {
    const refreshed = this.refreshing.then(() => this.catchUp());
    this.refreshing = refreshed.catch(() => undefined);
    return refreshed;
  }

  /** What needs attention comes first. */
  rows(): Row[] {
    return [...this.entries.values()].flatMap(({ row }) => row ?? []).sort(byAttention);
  }

  /** Undefined if that version is too long ago. */
  changesSince(version: number): BoardChanges | undefined {
    if (!(version >= this.forgotten && version <= this.version)) return undefined;
    return {
      rows: [...this.entries.values()].flatMap(({ row, changed }) => (row && changed > version ? row : [])),
      removed: [...this.removals].flatMap(([id, at]) => (at > version ? id : [])),
    };
  }

  /** About the listed kinds that are left out. */
  warnings(): string[] {
    const failures = this.settings.kinds.map(({ source }) => ({ source, error: this.view.failureOf(source) }));
    const hidden = failures
      .filter(({ error }) => hasCode(error, 403))
      .map(({ source }) => qualifiedName(source.resource));
    const broken = failures.filter(({ error }) => error && !hasCode(error, 403, 404));
    return [
      ...(hidden.length > 0 ? [`you may not list ${sortedSet(hidden).join(", ")}, so they are left out`] : []),
      ...broken.map(({ source, error }) => `${qualifiedName(source.resource)} are left out: ${messageOf(error)}`),
    ];
  }

  private add(kind: ListedKind, { namespace, name }: Omit<Target, "kind">): void {
    const target = { kind: kind.word, namespace, name };
    const entry = this.entries.get(idOf(target)) ?? { kind, target, reads: new Set(), changed: 0, recheckAt: Infinity };
    this.entries.set(idOf(target), entry);
    this.outdated.add(entry);
  }

  private async catchUp(): Promise<void> {
    const { clock, kinds } = this.settings;
    // With no pods, every workload would look as if it were scaling up.
    const failures = kinds.map(({ source }) => this.view.failureOf(source));
    const failure =
      this.view.failureOf(podSource) ??
      (failures.every(Boolean) && (failures.find((each) => !hasCode(each, 404)) ?? failures[0]));
    if (failure) throw failure;
    const unreadable = this.view
      .unreadable()
      .map(({ resource }) => qualifiedName(resource))
      .join();
    for (const entry of this.entries.values())
      if (unreadable !== this.unreadable || entry.recheckAt <= clock.now()) this.outdated.add(entry);
    this.unreadable = unreadable;
    // A copy, so that a cluster that never rests cannot keep this from ending.
    for (const entry of Array.from(this.outdated)) await decideWith(() => this.update(entry));
  }

  private update(entry: Entry): void {
    const { view } = this;
    const [reads, now, id] = [new Set<Read>(), this.settings.clock.now(), idOf(entry.target)];
    const { exists, row } = view.tracking(reads, () => this.decide(entry, now));
    this.outdated.delete(entry);
    for (const read of entry.reads) {
      const readers = this.readers.get(read);
      if (readers?.delete(entry) && readers.size === 0) this.readers.delete(read);
    }
    entry.reads = exists ? reads : new Set();
    for (const read of entry.reads) this.readers.set(read, (this.readers.get(read) ?? new Set<Entry>()).add(entry));
    entry.recheckAt = row && row.attention !== "healthy" ? now + RECHECK : Infinity;
    if (!exists) this.entries.delete(id);
    if (jsonEqual(entry.row, row)) return;
    [entry.row, entry.changed] = [row, ++this.version];
    this.removals.delete(id);
    if (!row) this.removals.set(id, this.version);
    if (this.removals.size <= REMEMBERED_REMOVALS) return;
    this.removals.clear();
    this.forgotten = this.version;
  }

  private decide({ kind, target }: Entry, now: number): { exists: boolean; row?: Row } {
    const { view } = this;
    const listed = view.failureOf(kind.source) ? undefined : lookUpListed(view, kind, target);
    if (!listed) return { exists: false };
    try {
      const covered = kind.isPartOfRelease?.(listed.object) || releaserOf(listed, view);
      return { exists: true, row: covered ? undefined : rowOf(listed, view, now) };
    } catch (error) {
      if (error instanceof Missing) throw error;
      return { exists: true, row: unknownRow(listed, `Its state cannot be told: ${messageOf(error)}`) };
    }
  }
}
