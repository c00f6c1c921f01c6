import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { parseGates } from "#api/gates";
import { AGENT_CONFIG_VARIABLE } from "#api/images/secrets";
import { HOST_SOCKETS, usualSockets } from "#daemon/cri/sockets";
import type { DaemonOptions } from "#daemon/daemon";
import type { Environment } from "#kube/config/connection";
import { isSubdomain } from "#kube/objects";
import {
  type CommonFlags,
  commonOptions,
  inertOption,
  namespaceIn,
  signedNumber,
  withCommonFlags,
} from "#manager/process/flags";
import { parseListenAddress } from "#runtime/http/listen";
import type { Declare } from "../invocation.ts";

/** It runs on every node and mostly waits, so it trades speed for memory: no optimising compilers, a small nursery. */
const SMALL = ["--liftoff-only", "--no-opt", "--no-maglev", "--optimize-for-size", "--semi-space-growth-factor=1"];

interface Given extends CommonFlags, Pick<DaemonOptions, "pluginBinDir" | "pluginConfigFile"> {
  readonly criSocket?: string;
  readonly socketFile?: string;
  readonly addr: string;
  readonly maxWorkersForPullImage: number;
}

function optionsOf(given: Given, env: Environment): DaemonOptions {
  const { NODE_NAME: node = "" } = env;
  if (!isSubdomain(node)) throw new Error("set the environment variable NODE_NAME to the name of this node");
  const address = parseListenAddress(given.addr);
  if (!address && given.addr !== "0") throw new Error(`--addr: "${given.addr}" is not HOST:PORT, :PORT, or 0 for none`);
  const socket =
    given.criSocket?.replace(/^unix:\/\//, "") || (given.socketFile && join(HOST_SOCKETS, given.socketFile));
  const { maxWorkersForPullImage: pulls } = given;
  return {
    ...given,
    node,
    address,
    gates: parseGates(given.featureGates ?? ""),
    sockets: socket ? [socket] : usualSockets(),
    pullsAtOnce: pulls > 0 ? Math.ceil(pulls) : undefined,
    secretsNamespace: namespaceIn(AGENT_CONFIG_VARIABLE, env[AGENT_CONFIG_VARIABLE]),
    ...commonOptions(given),
  };
}

export const declare: Declare = (command, { env, signal }) => {
  withCommonFlags(command)
    .option("--cri-socket <path>", `the container runtime's socket (default: the usual ones under ${HOST_SOCKETS})`)
    .option("--socket-file <name>", `the same, relative to ${HOST_SOCKETS}`)
    .option("--addr <address>", "where to serve /healthz, /livez and /metrics; 0 for nowhere", ":10221")
    .option(
      "--max-workers-for-pull-image <count>",
      "images to pull at once; below 1 there is no limit",
      signedNumber,
      -1,
    )
    .option(
      "--plugin-config-file <file>",
      "a CredentialProviderConfig, read if it exists",
      "/kruise/CredentialProviderPlugin.yaml",
    )
    .option("--plugin-bin-dir <folder>", "where its plugins are", "/kruise/plugins")
    .addHelpText(
      "after",
      "\nExample:\n  NODE_NAME=worker-1 trimtab daemon --cri-socket /run/containerd/containerd.sock",
    )
    .action(async (given: Given) => {
      const options = optionsOf(given, env);
      for (const flag of SMALL) setFlagsFromString(flag);
      await (await import("#daemon/daemon")).runDaemon(options, env, signal);
    });
  for (const name of ["logtostderr", "enable-pprof", "pprof-addr"]) command.addOption(inertOption(name));
};
