import { InvalidArgumentError } from "commander";
import { isCompleted, RESTARTS, type Restart } from "#api/restart/schema";
import { targetIn } from "#api/restart/stop";
import { createObject } from "#kube/client/change";
import { FIELD_MANAGER } from "#kube/client/client";
import type { IntOrPercent } from "#kube/int-or-percent";
import { PODS } from "#kube/resource";
import { parseDuration, sleep, systemClock } from "#kube/time";
import { VERB_KINDS } from "#verbs/kinds";
import type { Session } from "#verbs/poll";
import { reportOf } from "#verbs/restart/report";
import { DEADLINE_SECONDS, failureOf, MANAGER_GRACE, type RequestOptions, requestFor } from "#verbs/restart/request";
import { restartWorkload } from "#verbs/restart/restart";
import type { Target } from "#verbs/target";
import { type ClusterOptions, kindsCalled, parseTarget, withCluster, withClusterOptions } from "../cluster.ts";
import type { Declare, Invocation } from "../invocation.ts";
import { objectsOf, suggesting } from "../suggestions.ts";
import type { Printing, Selecting, Writing } from "../workloads.ts";
import {
  dryRunNote,
  findTarget,
  podsOrPercent,
  printData,
  runOnEach,
  say,
  selectedWords,
  sessionOf,
  spelled,
  tell,
  withDryRun,
  withFormats,
  withSelector,
} from "../workloads.ts";

const POD = { kind: { resource: PODS, shortNames: ["po"] } };
const TARGETS = [POD, ...VERB_KINDS];

interface Options extends ClusterOptions, Printing, Selecting, Writing {
  readonly maxUnavailable?: IntOrPercent;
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

function requestOptionsOf({ container, ordered, unreadyFor, gracePeriod, timeout }: Options): RequestOptions {
  return {
    containers: container,
    ordered,
    unreadySeconds: unreadyFor,
    graceSeconds: gracePeriod,
    deadlineSeconds: timeout,
  };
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

async function follow({ client, signal, progress }: Session, { metadata, spec }: Restart): Promise<void> {
  const said = new Set<string>();
  const limit = systemClock.elapsed() + (spec.activeDeadlineSeconds ?? 0) * 1000 + MANAGER_GRACE;
  for (; systemClock.elapsed() < limit; await sleep(systemClock, 250, signal)) {
    const request = await client.get(RESTARTS, metadata);
    if (!request) throw new Error(`request ${metadata.name} was deleted`);
    for (const line of linesOf(request)) if (!said.has(line) && said.add(line)) progress(line);
    if (!isCompleted(request)) continue;
    const failure = failureOf(request);
    if (failure) throw new Error(failure);
    return;
  }
  throw new Error(`request ${metadata.name} is past its deadline and has not ended; is the manager running?`);
}

async function restartPod(session: Session, name: string, options: Options, invocation: Invocation): Promise<void> {
  const { client, namespace, progress } = session;
  if (options.maxUnavailable !== undefined) throw new Error("--max-unavailable is for a workload, not for one pod");
  const pod = await client.get(PODS, { namespace, name });
  if (!pod) throw new Error(`there is no pod ${name} in namespace ${namespace}`);
  const generateName = `${name.slice(0, 49).replace(/[.-]+$/, "")}-restart-`;
  const draft = requestFor(pod, { generateName }, requestOptionsOf(options));
  const { object } = await createObject(session, RESTARTS, draft, FIELD_MANAGER);
  if (session.dryRun)
    progress(
      `Pod ${name} would restart ${draft.spec.containers.map((each) => each.name).join(", ")}.${dryRunNote(session)}`,
    );
  else progress(`containerrecreaterequest/${object.metadata.name} created`);
  if (options.wait && !session.dryRun) await follow(session, object as Restart);
  if (options.output !== "text") printData(invocation, options.output, object);
}

async function restartAll(session: Session, target: Target, options: Options, invocation: Invocation): Promise<void> {
  const { progress, dryRun } = session;
  if (!options.wait)
    throw new Error("this command paces a workload's restart, so it cannot return early; leave out --no-wait");
  if (options.timeout < 3) throw new Error("--timeout must be at least 3s");
  const result = await restartWorkload(session, target, {
    ...requestOptionsOf(options),
    maxUnavailable: options.maxUnavailable,
  });
  const { summary, leftOut, failures } = reportOf(target, result, dryRun !== undefined);
  for (const line of [summary + dryRunNote(session), ...leftOut]) progress(line);
  if (options.output !== "text") printData(invocation, options.output, result);
  if (failures.length > 0) throw new Error(failures.join("\n"));
}

/** A bare name is a pod's, even if it is also a kind's. */
function podIn(word: string): string | undefined {
  if (!word.includes("/")) return word;
  const { target, name } = parseTarget([word], TARGETS);
  return target === POD ? name : undefined;
}

export const declare: Declare = (command, invocation) => {
  withSelector(withFormats(withDryRun(withClusterOptions(command)), ["json", "yaml"]))
    .argument("<KIND/NAME...>", "a workload, such as cloneset/web; or a pod, by its bare name or as pod/NAME")
    .option(
      "-c, --container <name>",
      "a container to restart; may be repeated (default: all)",
      (text: string, earlier?: readonly string[]) => [...(earlier ?? []), ...text.split(",")],
    )
    .option("--ordered", "stop a container only once the one before it is ready again")
    .option("--unready-for <duration>", "take the pod out of its Services this long before the first stop", seconds)
    .option("--grace-period <duration>", "time for a container to stop in (default: the pod's)", seconds)
    .option(
      "--max-unavailable <pods>",
      "how many pods may be down, such as 2 or 25% (default: the workload's)",
      podsOrPercent,
    )
    .option(
      "--timeout <duration>",
      "give up on a pod, or on waiting for room, after this long",
      seconds,
      DEADLINE_SECONDS,
    )
    .option("--no-wait", "for a pod: return once the request is accepted")
    .addOption(spelled("--wait=false", "the same", { wait: false }).hideHelp())
    .addHelpText(
      "after",
      "\nExamples:\n  trimtab restart cloneset/web -n shop\n  trimtab restart web-x7k2p -c app -n shop --unready-for 5s",
    )
    .action((words: string[], options: Options) => {
      const [first = "", ...rest] = words;
      // Otherwise a slip such as `restart deploymnet/a b` would restart a pod that nobody meant.
      const isKind = !first.includes("/") && kindsCalled(first, TARGETS).length > 0;
      if (
        rest.length > 0 &&
        !words.every((word) => word.includes("/")) &&
        !(isKind && !rest.some((word) => word.includes("/")))
      )
        throw new Error("name one pod, or each object as KIND/NAME, such as cloneset/web");
      return withCluster(options, invocation, async (cluster) => {
        const session = sessionOf(cluster, options, (line) =>
          (options.output === "text" ? say : tell)(invocation, line),
        );
        await runOnEach(invocation, await selectedWords(cluster, words, options), async (word) => {
          const pod = podIn(word);
          if (pod !== undefined) await restartPod(session, pod, options, invocation);
          else await restartAll(session, await findTarget(cluster, word, "write"), options, invocation);
        });
      });
    });
  suggesting(command, objectsOf(invocation, TARGETS));
};
