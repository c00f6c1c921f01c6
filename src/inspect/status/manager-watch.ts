/** A list looks calm while no controller runs, or the API server is gone. This finds both out. */
import type { Client } from "#kube/client/client";
import { messageOf } from "#kube/errors";
import { type Clock, withTimeout } from "#kube/time";
import { findInstallation, type Installation } from "../cluster/installation.ts";
import { managerCauses } from "../why/why.ts";

const INTERVAL = 3000;
/** A connection that has died in silence would otherwise be noticed only at its watches' idle deadline. */
const TIMEOUT = 5000;

export interface ManagerState {
  /** As it was last read. */
  readonly installation?: Installation;
  readonly readAt?: number;
  readonly warnings: readonly string[];
  /** Why the API server could not be asked just now. */
  readonly failure?: string;
}

export class ManagerWatch {
  state: ManagerState = { warnings: [] };
  private looking?: Promise<ManagerState>;
  private nextAt = 0;

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {}

  /** Asks the API server again if it is time to. It never rejects. */
  look(): Promise<ManagerState> {
    if (this.looking && this.clock.elapsed() < this.nextAt) return this.looking;
    this.nextAt = Infinity;
    this.looking = this.read().then((state) => {
      [this.state, this.nextAt] = [state, this.clock.elapsed() + (state.failure ? INTERVAL / 3 : INTERVAL)];
      return state;
    });
    return this.looking;
  }

  private async read(): Promise<ManagerState> {
    const { client, clock } = this;
    try {
      const installation = await withTimeout(clock, TIMEOUT, undefined, (signal) =>
        findInstallation(client.until(signal)),
      );
      return {
        installation,
        readAt: clock.now(),
        warnings: managerCauses(installation.lease, clock.now()).map(({ message }) => message),
      };
    } catch (error) {
      return { ...this.state, failure: messageOf(error) };
    }
  }
}
