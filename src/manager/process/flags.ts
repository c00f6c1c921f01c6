/** Readers of flags' values, and the flags that the manager and the node agent both take. */

import { type Command, InvalidArgumentError, Option } from "commander";
import type { ConnectionOptions } from "#kube/config/connection";
import { isDnsLabel } from "#kube/objects";
import { parseDuration } from "#kube/time";
import type { LogLevel } from "#runtime/telemetry/log";

export function parsed<T>(parse: (text: string) => T | undefined, expected: string): (text: string) => T {
  return (text) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`Expected ${expected}.`);
    return value;
  };
}

export const duration = parsed(parseDuration, "a duration such as 15s");
export const signedNumber = parsed((text) => (/^-?\d+(\.\d+)?$/.test(text) ? Number(text) : undefined), "a number");

export const truth = parsed(
  (text) => (/^(true|false|t|f|1|0)$/i.test(text) ? /^[t1]/i.test(text) : undefined),
  "true or false",
);

export const wholeNumber = parsed(
  (text) => (/^[1-9]\d{0,8}$/.test(text) ? Number(text) : undefined),
  "a whole number, from 1",
);

/** One of OpenKruise's flags that is accepted and has no effect. */
export function inertOption(name: string): Option {
  return new Option(`--${name} [value]`).hideHelp();
}

export interface CommonFlags extends ConnectionOptions {
  readonly featureGates?: string;
  readonly restConfigQps?: number;
  readonly restConfigBurst: number;
  readonly v?: number;
  readonly logLevel: LogLevel;
}

export function withCommonFlags(command: Command): Command {
  return command
    .option(
      "--kubeconfig <file>",
      "kubeconfig to use (default: KUBECONFIG, ~/.kube/config, then the pod's service account)",
    )
    .option("--context <name>", "kubeconfig context to use")
    .option(
      "--feature-gates <gates>",
      "such as A=true,B=false; may be repeated",
      (text: string, earlier?: string) => `${earlier ?? ""},${text}`,
    )
    .option("--rest-config-qps <number>", "limit requests per second (default: no limit)", signedNumber)
    .option("--rest-config-burst <number>", "burst above that limit", signedNumber, 50)
    .option("-v, --v <level>", "OpenKruise's verbosity; 5 or more means --log-level=debug", signedNumber)
    .addOption(
      new Option("--log-level <level>", "least important level to log")
        .choices(["debug", "info", "warn", "error"])
        .default("info"),
    );
}

export interface CommonOptions {
  readonly logLevel: LogLevel;
  readonly rateLimit?: { readonly perSecond: number; readonly burst: number };
}

export function commonOptions({
  restConfigQps: perSecond = 0,
  restConfigBurst,
  v = 0,
  logLevel,
}: CommonFlags): CommonOptions {
  return {
    logLevel: v >= 5 ? "debug" : logLevel,
    rateLimit: perSecond > 0 ? { perSecond, burst: Math.max(restConfigBurst, 1) } : undefined,
  };
}

const WORKERS = `cloneset statefulset daemonset sidecarset uniteddeployment workloadspread broadcastjob advancedcronjob
  persistentpodstate podunavailablebudget resourcedistribution sidecarterminator imagepulljob nodeimage crr
  podprobemarker nodepodprobe`;

const OTHERS = `logtostderr logging-format enable-pprof pprof-addr leader-election-resource-lock sync-period
  controller-cache-sync-timeout expectation-timeout rate-limiter-base-delay rate-limiter-max-delay rate-limiter-qps
  rate-limiter-bucket-size disable-no-deepcopy`;

/**
 * OpenKruise's flags that are accepted and have no effect, unless a feature declares one of the same name. A flag that asks
 * for protection must never be among them. Profiling may be, because it is never served.
 */
export const INERT_FLAGS: readonly string[] = [
  ...WORKERS.split(/\s+/).map((name) => `${name}-workers`),
  ...OTHERS.split(/\s+/),
];

/** The value of a flag or variable that names a namespace. Undefined if it is empty. */
export function namespaceIn(setting: string, value: string | undefined): string | undefined {
  if (value && !isDnsLabel(value)) throw new Error(`${setting}: "${value}" is not the name of a namespace`);
  return value || undefined;
}
