/** The watches behind every live view, and whether they are up to date. */
import { randomUUID } from "node:crypto";
import { Board } from "#inspect/status/board";
import { ManagerWatch } from "#inspect/status/manager-watch";
import { LISTED_KINDS } from "#inspect/status/rows";
import type { WatchedView } from "#inspect/status/watched-view";
import type { Client } from "#kube/client/client";
import { timestamp } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { systemClock } from "#kube/time";
import type { Cache } from "#runtime/cache/cache";
import { decideWith } from "#runtime/cache/cache-view";
import type { Workers } from "#runtime/context";
import type { Live, RowChanges } from "../protocol.ts";

/** A connection to one cluster, with the user's own rights. */
export interface Connection {
  readonly client: Client;
  readonly cache: Cache;
  readonly workers: Workers;
  readonly signal: AbortSignal;
  readonly context?: string;
  /** The one that `cache` watches, or "" for all. */
  readonly namespace: string;
  /** Why a watch is failing, if one is. Those of the `spared` kinds do not count. */
  trouble(spared: readonly Resource[]): string | undefined;
}

export class Watches {
  readonly board: Board;
  readonly manager: ManagerWatch;
  /** Tells this process's versions from an earlier one's. */
  private readonly epoch = randomUUID();
  private freshAt = systemClock.now();

  constructor(readonly connection: Connection) {
    const { cache, client, signal, namespace } = connection;
    const kinds = LISTED_KINDS.filter(({ resource }) => resource.namespaced || !namespace);
    this.board = new Board({ cache, signal, kinds, clock: systemClock });
    this.manager = new ManagerWatch(client, systemClock);
  }

  decide<T>(decision: (view: WatchedView, now: number) => T): Promise<T> {
    return decideWith(() => decision(this.board.view, systemClock.now()));
  }

  /** Also to be called now and then while no page is open, so that the age of stale data is known. */
  staleness(): Live<object>["stale"] {
    void this.manager.look();
    const unreadable = this.board.view.unreadable().map(({ resource }) => resource);
    const message = this.manager.state.failure ?? this.connection.trouble(unreadable);
    if (!message) this.freshAt = this.manager.state.readAt ?? this.freshAt;
    return message === undefined ? undefined : { since: timestamp(this.freshAt), message };
  }

  live<Page>(page: Page, warnings: readonly string[] = []): Live<Page> {
    return { ...page, stale: this.staleness(), warnings: [...this.manager.state.warnings, ...warnings] };
  }

  async rowsSince(since = ""): Promise<Live<RowChanges>> {
    const { board, epoch } = this;
    await board.refresh();
    const changes = since.startsWith(epoch) ? board.changesSince(Number(since.slice(epoch.length + 1))) : undefined;
    const rows = changes ?? { rows: board.rows(), removed: [] };
    return this.live({ version: `${epoch}.${board.version}`, whole: !changes, ...rows }, board.warnings());
  }
}
