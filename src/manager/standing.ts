import { childController } from "../kube/abort.ts";
import { sleep } from "../kube/clock.ts";
import { messageOf } from "../kube/errors.ts";
import type { Host } from "../runtime/host.ts";
import type { Metrics } from "../runtime/metrics.ts";
import type { Rival } from "./rivals.ts";

export interface Duties {
  /** Runs the controllers until the signal aborts. */
  run(signal: AbortSignal): Promise<void>;
  /** Renews and publishes the certificate. It fails where Trimtab is not installed. */
  tend(): Promise<void>;
  readonly tendPeriod: number;
}

/** Decides whether this replica may act: not beside another manager, and not after an uninstall. */
export class Standing {
  rival?: Rival;
  private readonly report: (down: boolean) => void;

  constructor(
    private readonly find: () => Promise<Rival | undefined>,
    private readonly period: number,
    private readonly host: Host,
    metrics: Metrics,
  ) {
    const gauge = metrics.gauge({
      name: "trimtab_standing_down",
      help: "1 while this replica runs no controller because of another manager or an uninstall.",
    });
    this.report = (down) => gauge.set(Number(down));
  }

  async look(): Promise<void> {
    const rival = await this.find();
    if (rival && rival.reason !== this.rival?.reason) this.host.log.error({ reason: rival.reason }, "standing down");
    if (!rival && this.rival) this.host.log.info({}, "the other manager has gone");
    if (rival) this.report(true);
    this.rival = rival;
  }

  /** Resolves once the webhooks are ours to serve. */
  async untilWebhooksFree(signal: AbortSignal): Promise<void> {
    while (this.rival?.hasWebhooks) {
      await sleep(this.host.clock, this.period, signal);
      signal.throwIfAborted();
      await this.attempt("cannot look for other managers", () => this.look(), signal);
    }
  }

  /** Does the duties whenever it may, until the signal aborts. `tend` must have succeeded just before. */
  async serve(duties: Duties, signal: AbortSignal): Promise<void> {
    const { clock } = this.host;
    let running: { readonly stop: AbortController; readonly ended: Promise<void> } | undefined;
    // Undefined while it is not known that Trimtab is still installed.
    let tendedAt: number | undefined = clock.elapsed();
    while (!signal.aborted) {
      if (this.rival?.hasWebhooks) tendedAt = undefined;
      else if (tendedAt === undefined || clock.elapsed() - tendedAt >= duties.tendPeriod) {
        const done = await this.attempt("cannot renew the webhook certificate", () => duties.tend(), signal);
        if (done || tendedAt !== undefined) tendedAt = clock.elapsed();
      }
      const down = this.rival !== undefined || tendedAt === undefined;
      this.report(down);
      if (down) {
        running?.stop.abort();
        await running?.ended;
        running = undefined;
      } else if (!running) {
        const stop = childController(signal);
        running = { stop, ended: duties.run(stop.signal) };
      }
      await sleep(clock, Math.min(this.period, duties.tendPeriod), signal);
      await this.attempt("cannot look for other managers", () => this.look(), signal);
    }
    await running?.ended;
  }

  private async attempt(failure: string, work: () => Promise<void>, signal: AbortSignal): Promise<boolean> {
    try {
      await work();
      return true;
    } catch (error) {
      if (!signal.aborted) this.host.log.warn({ error: messageOf(error) }, failure);
      return false;
    }
  }
}
