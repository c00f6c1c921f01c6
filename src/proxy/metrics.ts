import type { Metrics } from "#runtime/telemetry/metrics";

const OUTCOMES: Readonly<Record<number, string>> = {
  403: "forbidden",
  417: "blocked",
  429: "throttled",
  502: "failed",
};

export class Counters {
  constructor(private readonly metrics: Metrics) {
    this.hidden(0);
  }

  request(outcome: string): void {
    const help = "The operator's requests: passed, forbidden, blocked, throttled, failed, or refused otherwise.";
    this.metrics.counter({ name: "ctrlmesh_proxy_requests_total", help, labelNames: ["outcome"] }).inc({ outcome });
  }

  refusal(code: number): void {
    this.request(OUTCOMES[code] ?? "refused");
  }

  hidden(count = 1): void {
    const help = "Items and events that were kept from the operator.";
    this.metrics.counter({ name: "ctrlmesh_proxy_hidden_total", help }).inc(count);
  }

  review(outcome: string): void {
    const help = "Webhook reviews: local, forwarded, unowned, blocked, unserved or failed.";
    this.metrics.counter({ name: "ctrlmesh_proxy_reviews_total", help, labelNames: ["outcome"] }).inc({ outcome });
  }

  applied(serial: number): void {
    const help = "The number of the last route that this proxy has confirmed.";
    this.metrics.gauge({ name: "ctrlmesh_proxy_applied_route", help }).set(serial);
  }
}
