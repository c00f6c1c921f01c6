import type { Clock } from "../kube/time/clock.ts";
import type { Logger } from "./telemetry/log.ts";

/** What a program takes from its surroundings. A simulation supplies its own, so that one seed decides a run. */
export interface Host {
  readonly clock: Clock;
  /** Uniform in [0, 1). */
  readonly random: () => number;
  readonly log: Logger;
}
