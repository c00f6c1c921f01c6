import type { EventNote, EventRecorder, Subject } from "./events.ts";
import type { MetricSpec, Metrics } from "./metrics.ts";

export interface Series {
  readonly metric: MetricSpec;
  readonly labels: Readonly<Record<string, string>>;
}

/** An event, a metric or a log record that a decision asks for. It is plain data, and a dry run drops it. */
export type Effect =
  | { readonly event: EventNote; readonly on: Subject }
  | { readonly count: Series; readonly by?: number }
  | { readonly observe: Series; readonly value: number }
  /** Drops a series whose object has gone. */
  | { readonly forget: Series }
  | { readonly journal: object };

export interface EffectSinks {
  readonly events: EventRecorder;
  readonly metrics: Metrics;
  /** Keeps a record of a refusal. */
  readonly journal?: (record: object) => void;
}

export function applyEffects(effects: readonly Effect[] | undefined, component: string, outlets: EffectSinks): void {
  for (const effect of effects ?? []) {
    if ("event" in effect) outlets.events.emit(component, effect.on, effect.event);
    else if ("count" in effect) outlets.metrics.counter(effect.count.metric).inc(effect.count.labels, effect.by ?? 1);
    else if ("observe" in effect)
      outlets.metrics.histogram(effect.observe.metric).observe(effect.observe.labels, effect.value);
    else if ("forget" in effect) outlets.metrics.forget(effect.forget.metric, effect.forget.labels);
    else outlets.journal?.(effect.journal);
  }
}
