import { homedir } from "node:os";
import { join } from "node:path";
import { type Command, Option } from "commander";
import { type Gates, parseGates } from "#api/gates";
import type { ConnectionOptions, Environment } from "#kube/config/connection";
import { isDnsLabel } from "#kube/objects";
import { parseDuration } from "#kube/time";
import { DAY } from "#runtime/certificates/certificates";
import type { Flag, Settings } from "#runtime/context";
import type { Feature } from "#runtime/feature";
import { type ListenAddress, parseListenAddress } from "#runtime/http/listen";
import type { ElectionOptions } from "#runtime/leader/election";
import { NAMES } from "../names.ts";
import type { CommonFlags, CommonOptions } from "./flags.ts";
import {
  commonOptions,
  duration,
  INERT_FLAGS,
  inertOption,
  namespaceIn,
  parsed,
  truth,
  withCommonFlags,
} from "./flags.ts";
import { type Sharding, shardingOf } from "./shards.ts";

export interface ManagerOptions extends CommonOptions {
  readonly connection: ConnectionOptions;
  readonly gates: Gates;
  readonly flags: Settings["flags"];
  /** The manager's own. */
  readonly namespace: string;
  /** Watch this namespace only. */
  readonly watchNamespace?: string;
  readonly sharding: Sharding;
  readonly install: boolean;
  readonly labelNamespace: boolean;
  /** Serve the webhooks although OpenKruise still leads. */
  readonly takeOver: boolean;
  /** Answer reviews, and leave the controllers, the certificate, the CRDs and the webhook configurations to others. */
  readonly admissionOnly: boolean;
  /** Where other managers' Leases count. */
  readonly otherManagers: {
    readonly namespaces: readonly string[];
    /** Also in any namespace that a Kruise webhook configuration points at. */
    readonly followWebhooks: boolean;
  };
  /** The host, and perhaps the port, at which the API server reaches a manager that runs outside the cluster. */
  readonly webhookUrl?: URL;
  readonly webhookAddress: ListenAddress;
  readonly certificates: {
    /** Where to keep them, if not in the Secret. */
    readonly folder?: string;
    readonly secret: string;
    readonly service: string;
    readonly renewBefore: number;
    readonly checkPeriod: number;
  };
  /** How long a step of start-up may keep failing. */
  readonly startUpLimit: number;
  /** How long to keep serving webhooks after SIGTERM. */
  readonly shutdownDelay: number;
  /** OpenKruise's flags that were given and have no effect. */
  readonly inertFlags: readonly string[];
  readonly metricsAddress?: ListenAddress;
  readonly healthAddress?: ListenAddress;
  readonly election?: Omit<ElectionOptions, "identity">;
}

/** Where OpenKruise and Kruise Rollouts are installed by default. */
const USUAL_NAMESPACES: readonly string[] = [NAMES.namespace, "kruise-rollout"];

const durationText = parsed((text) => (parseDuration(text) === undefined ? undefined : text), "a duration such as 15s");
const number = parsed((text) => (/^\d+(\.\d+)?$/.test(text) ? Number(text) : undefined), "a number");
const address = parsed((text) => (text === "0" ? "off" : parseListenAddress(text)), "HOST:PORT, :PORT, or 0 for none");
const namespaces = parsed(
  (text) => (text.split(",").every(isDnsLabel) ? text.split(",") : undefined),
  "namespaces, separated by commas",
);

/** Booleans take an optional value, as Go's flags do: `--name` or `--name=false`. */
function optionFor({ name, description, default: value }: Flag): Option {
  if (typeof value === "boolean")
    return new Option(`--${name} [true|false]`, description).preset("true").argParser(truth).default(value);
  const option = new Option(`--${name} <value>`, description).default(value);
  if (typeof value === "number") return option.argParser(number);
  // A flag whose default is a duration takes only durations. It stays text, as it is published.
  return parseDuration(value) === undefined ? option : option.argParser(durationText);
}

function flagsOf(features: readonly Feature[]): Flag[] {
  return features.flatMap(({ flags }) => flags ?? []);
}

function inertFlagsOf(features: readonly Feature[]): Option[] {
  const declared = new Set(flagsOf(features).map(({ name }) => name));
  return INERT_FLAGS.filter((name) => !declared.has(name)).map(inertOption);
}

function timed(name: string, description: string, seconds: number): Option {
  return new Option(`--${name} <duration>`, description).argParser(duration).default(seconds * 1000, `${seconds}s`);
}

export function declareOptions(command: Command, features: readonly Feature[]): Command {
  withCommonFlags(command)
    .option("--take-over", "serve the webhooks while OpenKruise still holds the Lease, so that its pods can go")
    .option("--admission-only", "only answer the API server's reviews, as during a take-over and after a hand-back")
    .option("--rival-namespaces <names>", "heed other managers' Leases only here and in the manager's own", namespaces)
    .option("--install", "create or update the CRDs and webhook entries at start")
    .option("--label-namespace", "if its namespace has no Pod Security level, set the one that the node agent needs")
    .option(
      "--webhook-host <host[:port]>",
      "where the API server reaches a manager outside the cluster (env WEBHOOK_HOST)",
    )
    .option(
      "--webhook-port <port>",
      "port to serve webhooks on; 0 picks a free one (env WEBHOOK_PORT, default 9876)",
      number,
    )
    .option("--webhook-cert-dir <folder>", "where to keep the webhook certificate (env WEBHOOK_CERT_DIR)")
    .addOption(timed("webhook-cert-check-period", "how often the certificate is checked and published", 30))
    .addOption(timed("webhook-initialize-timeout", "how long a step of start-up may keep failing", 60))
    .addOption(timed("shutdown-delay", "how long to keep serving webhooks after SIGTERM", 0))
    .option("--metrics-addr <address>", "where to serve /metrics (default :8080)", address)
    .option("--health-probe-addr <address>", "where to serve /healthz and /readyz (default :8000)", address)
    .option("--namespace <name>", "watch only this namespace")
    .option("--only-controllers <names>", "be a shard: run these controllers, and serve no webhook")
    .option("--skip-controllers <names>", "leave these controllers to shards")
    .addOption(
      optionFor({
        name: "enable-leader-election",
        description: "run controllers only while holding the Lease",
        default: true,
      }),
    )
    .option("--leader-election-id <name>", "name of the Lease", NAMES.lease)
    .option("--leader-election-namespace <name>", "namespace of the Lease (default: the manager's own)")
    .addOption(timed("leader-election-lease-duration", "how long others wait for a silent leader", 15))
    .addOption(timed("leader-election-renew-deadline", "how long a leader acts without renewing", 10))
    .addOption(timed("leader-election-retry-period", "how often the Lease is renewed or tried", 2));
  for (const flag of flagsOf(features)) command.addOption(optionFor(flag));
  for (const option of inertFlagsOf(features)) command.addOption(option);
  return command;
}

interface RawOptions extends CommonFlags {
  readonly install?: boolean;
  readonly labelNamespace?: boolean;
  readonly takeOver?: boolean;
  readonly admissionOnly?: boolean;
  readonly rivalNamespaces?: readonly string[];
  readonly webhookHost?: string;
  readonly webhookPort?: number;
  readonly webhookCertDir?: string;
  readonly webhookCertCheckPeriod: number;
  readonly webhookInitializeTimeout: number;
  readonly shutdownDelay: number;
  readonly metricsAddr?: ListenAddress | "off";
  readonly healthProbeAddr?: ListenAddress | "off";
  readonly namespace?: string;
  readonly onlyControllers?: string;
  readonly skipControllers?: string;
  readonly enableLeaderElection: boolean;
  readonly leaderElectionId: string;
  readonly leaderElectionNamespace?: string;
  readonly leaderElectionLeaseDuration: number;
  readonly leaderElectionRenewDeadline: number;
  readonly leaderElectionRetryPeriod: number;
}

function electionOf(given: RawOptions, namespace: string): ManagerOptions["election"] {
  const {
    leaderElectionLeaseDuration: leaseDuration,
    leaderElectionRenewDeadline: renewDeadline,
    leaderElectionRetryPeriod: retryPeriod,
  } = given;
  if (!(0 < retryPeriod && retryPeriod < renewDeadline && renewDeadline < leaseDuration)) {
    throw new Error(
      "--leader-election-retry-period, -renew-deadline and -lease-duration must be positive and increase in that order",
    );
  }
  const lease = { name: given.leaderElectionId, namespace: given.leaderElectionNamespace ?? namespace };
  return given.enableLeaderElection ? { ...lease, leaseDuration, renewDeadline, retryPeriod } : undefined;
}

function webhookUrlOf(host: string | undefined): URL | undefined {
  if (!host) return undefined;
  if (!/^[\w.:[\]-]+$/.test(host) || !URL.canParse(`https://${host}`))
    throw new Error(`--webhook-host: "${host}" is not HOST or HOST:PORT`);
  return new URL(`https://${host}`);
}

/** The host of a URL as a socket or a certificate names it. */
export function bareHost({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

function certificatesOf(given: RawOptions, env: Environment, outside: boolean): ManagerOptions["certificates"] {
  const named = given.webhookCertDir ?? env.WEBHOOK_CERT_DIR;
  const writer = env.WEBHOOK_CERT_WRITER || (outside ? "fs" : "secret");
  if (writer !== "fs" && writer !== "secret") throw new Error(`WEBHOOK_CERT_WRITER: "${writer}" is not secret or fs`);
  const [, amount, unit] = /^([1-9]\d{0,3})([dmy])$/.exec(env.CERTS_RENEW_BEFORE || "180d") ?? [];
  const days = Number(amount) * (unit === "y" ? 365 : unit === "m" ? 30 : 1);
  if (!(days <= 3650))
    throw new Error(`CERTS_RENEW_BEFORE: "${env.CERTS_RENEW_BEFORE}" is not a time such as 180d, 6m or 1y, up to 10y`);
  if (given.webhookCertCheckPeriod === 0) throw new Error("--webhook-cert-check-period must be positive");
  return {
    folder: writer === "fs" ? named || join(homedir(), ".trimtab", "webhook-certs") : undefined,
    secret: env.SECRET_NAME || NAMES.secret,
    service: env.SERVICE_NAME || NAMES.service,
    renewBefore: days * DAY,
    checkPeriod: given.webhookCertCheckPeriod,
  };
}

/** Early OpenKruise releases turned the pod webhook off by leaving SidecarSet out of this list. */
function legacyGates({ CUSTOM_RESOURCE_ENABLE: kinds }: Environment): string {
  return kinds && !kinds.split(",").some((kind) => kind.trim() === "SidecarSet") ? "PodWebhook=false" : "";
}

function valueOf(flag: Flag, command: Command, env: Environment): Flag["default"] {
  const key = optionFor(flag).attributeName();
  const value = command.getOptionValue(key) as Flag["default"];
  const { name, namespaceVariable: variable } = flag;
  if (!variable) return value;
  if (command.getOptionValueSource(key) === "default") return namespaceIn(variable, env[variable]) ?? value;
  return namespaceIn(`--${name}`, String(value)) ?? flag.default;
}

export function readOptions(command: Command, features: readonly Feature[], env: Environment): ManagerOptions {
  const given = command.opts<RawOptions>();
  const namespace = env.POD_NAMESPACE || NAMES.namespace;
  const sharding = shardingOf(features, given.onlyControllers, given.skipControllers);
  if (sharding.isShard && (given.leaderElectionNamespace ?? namespace) === namespace)
    throw new Error(`--only-controllers needs --leader-election-namespace: the shard's own, which is not ${namespace}`);
  if (given.admissionOnly && (given.install || sharding.isShard))
    throw new Error("--admission-only cannot be given with --install or --only-controllers");
  const webhookUrl = webhookUrlOf(given.webhookHost ?? env.WEBHOOK_HOST);
  // A manager that the API server reaches on loopback has no reason to listen anywhere else.
  const host = webhookUrl && /^(localhost$|127\.|::1$)/.test(bareHost(webhookUrl)) ? bareHost(webhookUrl) : undefined;
  const served = (value: ListenAddress | "off" | undefined, port: number): ListenAddress | undefined =>
    value === "off" ? undefined : (value ?? { host, port });
  return {
    connection: { kubeconfig: given.kubeconfig, context: given.context },
    gates: parseGates(`${legacyGates(env)},${given.featureGates ?? ""}`),
    flags: Object.fromEntries(flagsOf(features).map((flag) => [flag.name, valueOf(flag, command, env)])),
    ...commonOptions(given),
    namespace,
    watchNamespace: given.namespace || undefined,
    sharding,
    install: given.install ?? false,
    labelNamespace: Boolean(given.labelNamespace && !given.admissionOnly),
    takeOver: given.takeOver ?? false,
    admissionOnly: given.admissionOnly ?? false,
    otherManagers: {
      // An uninstall stops the manager through its own Lease, and a shard reads the installed manager's.
      namespaces: (given.rivalNamespaces ?? USUAL_NAMESPACES).concat(namespace, given.leaderElectionNamespace ?? []),
      followWebhooks: given.rivalNamespaces === undefined,
    },
    webhookUrl,
    webhookAddress: { host, port: given.webhookPort ?? Number(env.WEBHOOK_PORT || webhookUrl?.port || 9876) },
    certificates: certificatesOf(given, env, webhookUrl !== undefined),
    startUpLimit: given.webhookInitializeTimeout,
    shutdownDelay: given.shutdownDelay,
    inertFlags: inertFlagsOf(features)
      .filter((option) => command.getOptionValue(option.attributeName()) !== undefined)
      .map((option) => option.name()),
    metricsAddress: served(given.metricsAddr, 8080),
    healthAddress: served(given.healthProbeAddr, 8000),
    election: electionOf(given, namespace),
  };
}
