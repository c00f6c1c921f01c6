/** A list looks calm while no controller runs, or while the API server is out of reach. This finds both out. */
import type { Client } from "#kube/client/client";
import { messageOf } from "#kube/errors";
import type { Resource } from "#kube/resource";
import { type Clock, withTimeout } from "#kube/time";
import { findInstallation, type Installation } from "../cluster/installation.ts";
import { managerCauses } from "../why/why.ts";
import type { WatchedView } from "./watched-view.ts";

const INTERVAL = 3000;
const TIMEOUT = 5000;
/** Callers ask far more often than this, so a longer gap means that the machine has slept. */
const SLEEP = 30_000;

export interface Link {
  readonly client: Client;
  /** Why a watch is failing, if one has failed in the last few seconds. Those of the `spared` kinds do not count. */
  trouble(spared: readonly Resource[]): string | undefined;
  /** Has the watches resume on new sockets. */
  reconnect(): void;
}

export class Heartbeat {
  /** As it was last read. */
  installation?: Installation;
  /** Why the API server could not be asked just now. */
  failure?: string;
  warnings: readonly string[] = [];
  private beating?: Promise<void>;
  private nextAt = 0;
  private calledAt: number;
  private answeredAt: number;
  private freshAt: number;

  constructor(
    private readonly link: Link,
    private readonly view: WatchedView,
    private readonly clock: Clock,
  ) {
    this.calledAt = this.answeredAt = this.freshAt = clock.now();
  }

  /** Asks the API server again if it is time to. It never rejects. */
  beat(): Promise<void> {
    const { clock } = this;
    if (clock.now() - this.calledAt > SLEEP) this.link.reconnect();
    this.calledAt = clock.now();
    if (this.beating && clock.elapsed() < this.nextAt) return this.beating;
    this.nextAt = Infinity;
    this.beating = this.ask().then((failure) => {
      // The sockets from before an outage may be dead, and so may those that were opened during it.
      if (Boolean(failure) !== Boolean(this.failure)) this.link.reconnect();
      this.failure = failure;
      this.nextAt = clock.elapsed() + (failure ? INTERVAL / 3 : INTERVAL);
    });
    return this.beating;
  }

  /** Why the watches may be behind, and when they last were not. It does not wait for the server. */
  staleness(): { readonly message: string; readonly since: number } | undefined {
    void this.beat();
    const message = this.failure ?? this.link.trouble(this.view.dispensable().map(({ resource }) => resource));
    if (message === undefined) this.freshAt = this.answeredAt;
    return message === undefined ? undefined : { message, since: this.freshAt };
  }

  /** Resolves with the failure, if there is one. */
  private async ask(): Promise<string | undefined> {
    const { link, clock } = this;
    try {
      const found = await withTimeout(clock, TIMEOUT, undefined, (signal) =>
        findInstallation(link.client.until(signal)),
      );
      [this.installation, this.answeredAt] = [found, clock.now()];
      this.warnings = managerCauses(found.lease, clock.now()).map(({ message }) => message);
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  }
}
