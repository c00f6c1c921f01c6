import { messageOf } from "#kube/errors";
import { childController, sleep } from "#kube/time";
import type { Host } from "#runtime/context";
import { type Metrics, metricSpec } from "#runtime/telemetry/metrics";
import type { OtherManager } from "./other-managers.ts";

export interface Duties {
  /** Runs the controllers until the signal aborts. */
  run(signal: AbortSignal): Promise<void>;
  /** Renews and publishes the certificate. It fails where Trimtab is not installed. */
  rotateCertificate(): Promise<void>;
  readonly rotationPeriod: number;
}

/** Decides whether this replica may act: not beside another manager, and not after an uninstall. */
export class ConflictGuard {
  otherManager?: OtherManager;
  private readonly report: (down: boolean) => void;

  constructor(
    private readonly find: () => Promise<OtherManager | undefined>,
    private readonly period: number,
    private readonly host: Host,
    metrics: Metrics,
  ) {
    const gauge = metrics.gauge(
      metricSpec(
        "trimtab_standing_down",
        "1 while this replica runs no controller because of another manager or an uninstall.",
      ),
    );
    this.report = (down) => gauge.set(Number(down));
  }

  async look(): Promise<void> {
    const otherManager = await this.find();
    if (otherManager && otherManager.reason !== this.otherManager?.reason)
      this.host.log.error({ reason: otherManager.reason }, "standing down");
    if (!otherManager && this.otherManager) this.host.log.info({}, "the other manager has gone");
    if (otherManager) this.report(true);
    this.otherManager = otherManager;
  }

  /** Resolves once the webhooks are ours to serve. */
  async untilWebhooksFree(signal: AbortSignal): Promise<void> {
    while (this.otherManager?.hasWebhooks) {
      await sleep(this.host.clock, this.period, signal);
      signal.throwIfAborted();
      await this.attempt("cannot look for other managers", () => this.look(), signal);
    }
  }

  /** Does the duties whenever it may, until the signal aborts. `rotateCertificate` must have succeeded just before. */
  async serve(duties: Duties, signal: AbortSignal): Promise<void> {
    const { clock } = this.host;
    let running: { readonly stop: AbortController; readonly ended: Promise<void> } | undefined;
    // Undefined while it is not known that Trimtab is still installed.
    let rotatedAt: number | undefined = clock.elapsed();
    while (!signal.aborted) {
      if (this.otherManager?.hasWebhooks) rotatedAt = undefined;
      else if (rotatedAt === undefined || clock.elapsed() - rotatedAt >= duties.rotationPeriod) {
        const done = await this.attempt(
          "cannot renew the webhook certificate",
          () => duties.rotateCertificate(),
          signal,
        );
        if (done || rotatedAt !== undefined) rotatedAt = clock.elapsed();
      }
      const down = this.otherManager !== undefined || rotatedAt === undefined;
      this.report(down);
      if (down) {
        running?.stop.abort();
        await running?.ended;
        running = undefined;
      } else if (!running) {
        const stop = childController(signal);
        running = { stop, ended: duties.run(stop.signal) };
      }
      await sleep(clock, Math.min(this.period, duties.rotationPeriod), signal);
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
