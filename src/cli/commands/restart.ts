import { InvalidArgumentError } from "commander";
import { isCompleted, RESTARTS, type Restart } from "#api/restart/schema";
import { targetIn } from "#api/restart/stop";
import { PODS } from "#kube/resource";
import { parseDuration, sleep, systemClock } from "#kube/time";
import { type Cluster, type ClusterOptions, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare } from "../invocation.ts";

const KEPT_FOR_SECONDS = 1800;
/** How long past the request's deadline the manager gets to say that it has ended. */
const TIMEOUT = 30_000;

interface Options extends ClusterOptions {
  readonly container?: readonly string[];
  readonly ordered?: boolean;
  readonly unreadyFor?: number;
  readonly gracePeriod?: number;
  readonly timeout: number;
  readonly wait: boolean;
}

function seconds(text: string): number {
  const milliseconds = parseDuration(/^\d+$/.test(text) ? `${text}s` : text);
  if (milliseconds === undefined) throw new InvalidArgumentError("Expected a duration such as 30s.");
  return Math.ceil(milliseconds / 1000);
}

async function ask({ client, namespace }: Cluster, podName: string, options: Options): Promise<Restart> {
  const pod = await client.get(PODS, { namespace, name: podName });
  if (!pod) throw new Error(`there is no pod ${podName} in namespace ${namespace}`);
  const names = options.container ?? pod.spec.containers.map(({ name }) => name);
  if (pod.spec.restartPolicy === "Never")
    throw new Error(
      `pod ${podName} has restartPolicy Never, which allows no restart: a stopped container would stay stopped`,
    );
  const strategy = {
    orderedRecreate: options.ordered,
    unreadyGracePeriodSeconds: options.unreadyFor,
    terminationGracePeriodSeconds: options.gracePeriod,
  };
  const limits = { activeDeadlineSeconds: options.timeout, ttlSecondsAfterFinished: KEPT_FOR_SECONDS };
  return client.create(RESTARTS, {
    metadata: { namespace, generateName: `${podName.slice(0, 49).replace(/[.-]+$/, "")}-restart-` },
    spec: { podName, containers: [...new Set(names)].map((name) => ({ name })), strategy, ...limits },
  });
}

function linesOf({ status }: Restart): string[] {
  if (status?.phase === "Pending") return ["waiting for an earlier request on this pod"];
  return (status?.containerRecreateStates ?? []).flatMap((state) => {
    const { name, phase, isKilled, message } = state;
    if (targetIn(state)) return [`${name}: stopping`];
    if (phase === "Recreating") return [`${name}: ${isKilled ? "stopped; waiting for it to be ready" : "stopping"}`];
    return phase === "Succeeded" ? [`${name}: restarted`] : message ? [`${name}: ${message}`] : [];
  });
}

async function follow(
  { client, signal }: Cluster,
  { metadata, spec }: Restart,
  say: (line: string) => void,
): Promise<void> {
  const said = new Set<string>();
  const limit = systemClock.elapsed() + (spec.activeDeadlineSeconds ?? 0) * 1000 + TIMEOUT;
  for (; systemClock.elapsed() < limit; await sleep(systemClock, 250, signal)) {
    const request = await client.get(RESTARTS, metadata);
    if (!request) throw new Error(`request ${metadata.name} was deleted`);
    for (const line of linesOf(request)) if (!said.has(line) && said.add(line)) say(line);
    if (!isCompleted(request)) continue;
    const { containerRecreateStates: states = [], message } = request.status ?? {};
    const left = spec.containers.filter(
      ({ name }) => !states.some((each) => each.name === name && each.phase === "Succeeded"),
    );
    if (left.length === 0) return;
    throw new Error(`${left.map(({ name }) => name).join(", ")} did not restart${message ? `: ${message}` : ""}`);
  }
  throw new Error(`request ${metadata.name} is past its deadline and has not ended; is the manager running?`);
}

export const declare: Declare = (command, invocation) => {
  withClusterOptions(command)
    .argument("<POD>", "the pod")
    .option(
      "-c, --container <name>",
      "a container to restart; may be repeated (default: all)",
      (text: string, earlier?: readonly string[]) => [...(earlier ?? []), ...text.split(",")],
    )
    .option("--ordered", "stop a container only once the one before it is ready again")
    .option("--unready-for <duration>", "take the pod out of its Services this long before the first stop", seconds)
    .option("--grace-period <duration>", "time for a container to stop in (default: the pod's)", seconds)
    .option("--timeout <duration>", "give up after this long", seconds, 300)
    .option("--no-wait", "return once the request is accepted")
    .addHelpText("after", "\nExample:\n  trimtab restart web-x7k2p -c app -n shop --unready-for 5s")
    .action((pod: string, options: Options) =>
      withCluster(options, invocation, async (cluster) => {
        const say = (line: string): void => void invocation.out.write(`${line}\n`);
        const request = await ask(cluster, pod.replace(/^(pods?|po)\//, ""), options);
        say(`containerrecreaterequest/${request.metadata.name} created`);
        if (options.wait) await follow(cluster, request, say);
      }),
    );
};
