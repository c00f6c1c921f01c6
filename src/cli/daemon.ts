import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { InvalidArgumentError, Option } from "commander";
import { parseGates } from "../api/gates.ts";
import { HOST_SOCKETS, usualSockets } from "../daemon/cri/sockets.ts";
import type { DaemonOptions } from "../daemon/daemon.ts";
import type { Environment } from "../kube/connection.ts";
import { isSubdomain } from "../kube/meta.ts";
import { parseListenAddress } from "../runtime/listen.ts";
import type { Declare } from "./invocation.ts";

/** It runs on every node and mostly waits, so it trades speed for memory: no optimising compilers, a small nursery. */
const SMALL = ["--liftoff-only", "--no-opt", "--no-maglev", "--optimize-for-size", "--semi-space-growth-factor=1"];

interface Given
  extends Pick<DaemonOptions, "kubeconfig" | "context" | "pluginBinDir" | "pluginConfigFile" | "logLevel"> {
  readonly criSocket?: string;
  readonly socketFile?: string;
  readonly addr: string;
  readonly featureGates?: string;
  readonly maxWorkersForPullImage: number;
  readonly restConfigQps?: number;
  readonly restConfigBurst: number;
  readonly v?: number;
}

function number(text: string): number {
  if (!/^-?\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Expected a number.");
  return Number(text);
}

function optionsOf(given: Given, { NODE_NAME: node = "" }: Environment): DaemonOptions {
  if (!isSubdomain(node)) throw new Error("set the environment variable NODE_NAME to the name of this node");
  const address = parseListenAddress(given.addr);
  if (!address && given.addr !== "0") throw new Error(`--addr: "${given.addr}" is not HOST:PORT, :PORT, or 0 for none`);
  const socket =
    given.criSocket?.replace(/^unix:\/\//, "") || (given.socketFile && join(HOST_SOCKETS, given.socketFile));
  const { restConfigQps: perSecond = 0, maxWorkersForPullImage: pulls } = given;
  return {
    ...given,
    node,
    address,
    gates: parseGates(given.featureGates ?? ""),
    sockets: socket ? [socket] : usualSockets(),
    pullsAtOnce: pulls > 0 ? Math.ceil(pulls) : undefined,
    rateLimit: perSecond > 0 ? { perSecond, burst: Math.max(given.restConfigBurst, 1) } : undefined,
    logLevel: (given.v ?? 0) >= 5 ? "debug" : given.logLevel,
  };
}

export const declare: Declare = (command, { env, signal }) => {
  command
    .option("--cri-socket <path>", `the container runtime's socket (default: the usual ones under ${HOST_SOCKETS})`)
    .option("--socket-file <name>", `the same, relative to ${HOST_SOCKETS}`)
    .option("--addr <address>", "where to serve /healthz, /livez and /metrics; 0 for nowhere", ":10221")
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
    .option("--max-workers-for-pull-image <count>", "images to pull at once; below 1 there is no limit", number, -1)
    .option(
      "--plugin-config-file <file>",
      "a CredentialProviderConfig, read if it exists",
      "/kruise/CredentialProviderPlugin.yaml",
    )
    .option("--plugin-bin-dir <folder>", "where its plugins are", "/kruise/plugins")
    .option("--rest-config-qps <number>", "limit requests per second (default: no limit)", number)
    .option("--rest-config-burst <number>", "burst above that limit", number, 50)
    .option("-v, --v <level>", "OpenKruise's verbosity; 5 or more means --log-level=debug", number)
    .addOption(
      new Option("--log-level <level>", "least important level to log")
        .choices(["debug", "info", "warn", "error"])
        .default("info"),
    )
    .addHelpText(
      "after",
      "\nExample:\n  NODE_NAME=worker-1 trimtab daemon --cri-socket /run/containerd/containerd.sock",
    )
    .action(async (given: Given) => {
      const options = optionsOf(given, env);
      for (const flag of SMALL) setFlagsFromString(flag);
      await (await import("../daemon/daemon.ts")).runDaemon(options, env, signal);
    });
  // OpenKruise's flags that are accepted and have no effect.
  for (const name of ["logtostderr", "enable-pprof", "pprof-addr"])
    command.addOption(new Option(`--${name} [value]`).hideHelp());
};
