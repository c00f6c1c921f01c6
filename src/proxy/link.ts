/** A proxy's line to the manager: it follows the table, and answers with a report. Both go through the API server. */
import { type Report, reportsName, routesName, type Table, tableIn } from "#api/mesh/table";
import type { Client } from "#kube/client/client";
import { messageOf } from "#kube/errors";
import { CONFIG_MAPS } from "#kube/resource";
import { backoff, childController, sleep } from "#kube/time";
import { Cache } from "#runtime/cache/cache";
import type { Host } from "#runtime/context";
import { source } from "#runtime/view";
import type { Home } from "./guard.ts";
import { Shard } from "./shard.ts";

/** An unchanged report is sent again this often, in case it has been lost. The server stores nothing for it. */
const REPEAT = 60_000;

export interface LinkOptions extends Home {
  readonly podUid: string;
  readonly restarted: boolean;
  /** Called with each table, before it is confirmed. */
  onTable?(table: Table, subset: string): void;
}

export class Link {
  private shard?: Shard;
  private tableUid = "";
  private webhook?: Report["webhook"];
  private changed: AbortController;

  constructor(
    private readonly client: Client,
    private readonly host: Host,
    private readonly options: LinkOptions,
    private readonly signal: AbortSignal,
  ) {
    this.changed = childController(signal);
  }

  /** Resolves once a table lists this pod. From then on the shard keeps its last table, whatever happens to the manager. */
  async join(): Promise<Shard> {
    const { app, namespace, podUid, restarted } = this.options;
    const { clock } = this.host;
    const routes = source(CONFIG_MAPS, { namespace, fieldSelector: `metadata.name=${routesName(app)}` });
    const cache = new Cache(this.client, this.host, this.signal);
    cache.informer(routes).store.listen((_, stored) => {
      const table = tableIn(stored);
      const subset = this.shard?.subset ?? table?.members.find(({ uid }) => uid === podUid)?.subset;
      if (!stored || !table || subset === undefined) return;
      const onChange = (): void => this.changed.abort();
      this.options.onTable?.(table, subset);
      // A new ConfigMap numbers its tables afresh, so nothing confirmed so far counts for it.
      if (stored.metadata.uid !== this.tableUid) this.shard?.unconfirm();
      this.tableUid = stored.metadata.uid;
      if (this.shard) this.shard.apply(table);
      else this.shard = new Shard(table, subset, { clock, restarted, onChange });
      onChange();
    }, this.signal);
    await cache.untilSynced([routes], this.signal);
    while (!this.shard) {
      this.signal.throwIfAborted();
      await this.pause(REPEAT);
    }
    void this.keepReporting(this.shard);
    return this.shard;
  }

  offerWebhook(webhook: NonNullable<Report["webhook"]>): void {
    if (webhook.fingerprint === this.webhook?.fingerprint) return;
    this.webhook = webhook;
    this.changed.abort();
  }

  /** Until something changes, for this long at most. */
  private async pause(milliseconds: number): Promise<void> {
    await sleep(this.host.clock, milliseconds, this.changed.signal);
    this.changed.abort();
    this.changed = childController(this.signal);
  }

  private async keepReporting(shard: Shard): Promise<void> {
    const { app, namespace, podUid } = this.options;
    const client = this.client.until(this.signal);
    for (let failures = 0; !this.signal.aborted; ) {
      const report: Report = { ...shard.state, table: this.tableUid, webhook: this.webhook };
      try {
        await client.patch(
          CONFIG_MAPS,
          { namespace, name: reportsName(app) },
          { data: { [podUid]: JSON.stringify(report) } },
        );
        failures = 0;
      } catch (error) {
        if (!this.signal.aborted) this.host.log.warn({ error: messageOf(error) }, "cannot report to the manager");
        failures++;
      }
      await this.pause(failures > 0 ? backoff(failures, 100, 5000) : REPEAT);
    }
    shard.close();
  }
}
