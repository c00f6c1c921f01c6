/** What a decision may read, and what a program takes from its surroundings. */
import type { Gates } from "#api/gates";
import type { Server } from "#kube/client/discovery";
import type { Clock } from "#kube/time";
import type { Logger } from "./telemetry/log.ts";
import type { View } from "./view.ts";

/** A command-line flag that changes what a feature decides. */
export interface Flag {
  readonly name: string;
  readonly description: string;
  readonly default: boolean | number | string;
  /** Its value is the name of a namespace, which this environment variable may give too. */
  readonly namespaceVariable?: string;
}

/** Work whose result depends on its input alone, and which is too slow or too little trusted for the event loop. */
export interface Job {
  /** The file that does it, relative to the executable. */
  readonly program: string;
  readonly input: string;
  readonly milliseconds: number;
  /** Jobs of one lane run one at a time, so that a faulty script cannot take every thread. */
  readonly lane: string;
}

export type JobResult =
  { readonly output: string } | { readonly failure: "Error" | "Timeout" | "Crash"; readonly message: string };

export interface Workers {
  /** Like a view, it throws until it has the result, and the decision is then made again. */
  resultOf(job: Job): JobResult;
}

/** What decisions depend on besides the cluster's objects. */
export interface Settings {
  readonly gates: Gates;
  readonly server: Server;
  /** The manager's own. */
  readonly namespace: string;
  /** Set if the cache holds only this namespace. */
  readonly watchNamespace?: string;
  /** The manager's, where that is not this process. */
  readonly timeZone?: string;
  /** Values of features' flags by name, each of the type of its default. */
  readonly flags: Readonly<Record<string, Flag["default"]>>;
  /** Absent in a program that runs no users' scripts. */
  readonly workers?: Workers;
}

/** Everything that a plan or an admission rule may read. */
export interface Context extends Settings {
  readonly view: View;
  readonly now: number;
  readonly random: () => number;
  /** In a second review of a request: what its reservations were awarded, where that is not what they assumed. */
  readonly awards?: Readonly<Record<string, string>>;
}

/** What a program takes from its surroundings. A simulation supplies its own, so that one seed decides a run. */
export interface Host {
  readonly clock: Clock;
  /** Uniform in [0, 1). */
  readonly random: () => number;
  readonly log: Logger;
}
