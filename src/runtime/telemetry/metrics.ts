import { Counter, Gauge, Histogram, Registry } from "prom-client";

export interface MetricSpec {
  readonly name: string;
  readonly help: string;
  readonly labelNames?: readonly string[];
  /** Of a histogram. The default suits latencies in seconds. */
  readonly buckets?: number[];
}

export function metricSpec(name: string, help: string, labelNames?: readonly string[]): MetricSpec {
  return { name, help, labelNames };
}

/** One program's metrics. Asking twice for a name gives the same metric. */
export class Metrics {
  readonly registry = new Registry();

  counter(spec: MetricSpec): Counter {
    return this.known<Counter>(spec) ?? new Counter(this.options(spec));
  }

  gauge(spec: MetricSpec): Gauge {
    return this.known<Gauge>(spec) ?? new Gauge(this.options(spec));
  }

  /** A gauge whose value is read at each scrape. */
  sampled(spec: MetricSpec, value: () => number): void {
    const gauge: Gauge = new Gauge({ ...this.options(spec), collect: () => gauge.set(value()) });
  }

  histogram(spec: MetricSpec): Histogram {
    const buckets = spec.buckets ?? [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
    return this.known<Histogram>(spec) ?? new Histogram({ ...this.options(spec), buckets });
  }

  forget(spec: MetricSpec, labels: Readonly<Record<string, string>>): void {
    this.known<Counter>(spec)?.remove(labels);
  }

  private known<M>({ name }: MetricSpec): M | undefined {
    return this.registry.getSingleMetric(name) as M | undefined;
  }

  private options(spec: MetricSpec): MetricSpec & { labelNames: readonly string[]; registers: Registry[] } {
    return { ...spec, labelNames: spec.labelNames ?? [], registers: [this.registry] };
  }
}
