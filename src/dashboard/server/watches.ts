/** The watches behind every live view, and whether they are up to date. */
import { randomUUID } from "node:crypto";
import { Board } from "#inspect/status/board";
import { Heartbeat, type Link } from "#inspect/status/heartbeat";
import { LISTED_KINDS } from "#inspect/status/rows";
import type { WatchedView } from "#inspect/status/watched-view";
import { timestamp } from "#kube/objects";
import { systemClock } from "#kube/time";
import type { Cache } from "#runtime/cache/cache";
import { decideWith } from "#runtime/cache/cache-view";
import type { Workers } from "#runtime/context";
import type { Live, RowChanges } from "../protocol.ts";

/** A connection to one cluster, with the user's own rights. */
export interface Connection extends Link {
  readonly cache: Cache;
  readonly workers: Workers;
  readonly signal: AbortSignal;
  readonly context?: string;
  /** The one that `cache` watches, or "" for all. */
  readonly namespace: string;
}

export class Watches {
  readonly board: Board;
  readonly heartbeat: Heartbeat;
  /** Tells this process's versions from an earlier one's. */
  private readonly epoch = randomUUID();

  constructor(readonly connection: Connection) {
    const { cache, signal, namespace } = connection;
    const kinds = LISTED_KINDS.filter(({ resource }) => resource.namespaced || !namespace);
    this.board = new Board({ cache, signal, kinds, clock: systemClock });
    this.heartbeat = new Heartbeat(connection, this.board.view, systemClock);
  }

  decide<T>(decision: (view: WatchedView, now: number) => T): Promise<T> {
    return decideWith(() => decision(this.board.view, systemClock.now()));
  }

  live<Page>(page: Page, warnings: readonly string[] = []): Live<Page> {
    const behind = this.heartbeat.staleness();
    const stale = behind && { since: timestamp(behind.since), message: behind.message };
    return { ...page, stale, warnings: [...this.heartbeat.warnings, ...warnings] };
  }

  async rowsSince(since = ""): Promise<Live<RowChanges>> {
    const { board, epoch } = this;
    await board.refresh();
    const changes = since.startsWith(epoch) ? board.changesSince(Number(since.slice(epoch.length + 1))) : undefined;
    const rows = changes ?? { rows: board.rows(), removed: [] };
    return this.live({ version: `${epoch}.${board.version}`, whole: !changes, ...rows }, board.warnings());
  }
}
