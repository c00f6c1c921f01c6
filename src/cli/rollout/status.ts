import { ROLLOUTS } from "#api/rollout/schema";
import { history } from "#features/rollout/commands";
import { type ReleaseOutcome, type ReleaseOverview, rolloutViewer } from "#features/rollout/inspect/overview";
import { isInRelease } from "#features/rollout/markers";
import { systemClock } from "#kube/time";
import { awaitUpdate, type StatusOptions } from "#verbs/status";
import { managingRelease, readWorkload } from "#verbs/target";
import type { Cluster } from "../cluster.ts";
import type { Invocation } from "../invocation.ts";
import { showLive } from "../render/live.ts";
import { type Printing, printData, say, sessionOf } from "../workloads.ts";
import type { Subject } from "./subjects.ts";

interface Options extends StatusOptions, Printing {
  readonly untilApproval?: boolean;
}

/** Only a template that has no revision yet is given the benefit of the doubt. */
async function checkRevision(cluster: Cluster, name: string, { revision }: Options): Promise<void> {
  const present = revision ? (await history(cluster, name)).at(-1) : undefined;
  if (present?.current && present.number !== revision)
    throw new Error(`the workload of ${ROLLOUTS.kind} ${name} is on revision ${present.number}, not ${revision}`);
}

async function followRelease(cluster: Cluster, name: string, options: Options, invocation: Invocation): Promise<void> {
  const deadline = systemClock.elapsed() + (options.timeout || Infinity);
  const isFinal = (outcome: ReleaseOutcome): boolean =>
    outcome !== "running" && (outcome !== "awaiting approval" || !!options.untilApproval);
  const until = ({ outcome }: ReleaseOverview): boolean =>
    !options.watch || isFinal(outcome) || systemClock.elapsed() > deadline;
  const silent = options.output !== "text";
  await checkRevision(cluster, name, options);
  const { outcome, verdict, report } = await showLive(
    cluster,
    { viewer: rolloutViewer, name, until, silent },
    invocation,
  );
  cluster.signal.throwIfAborted();
  if (silent) printData(invocation, options.output, report);
  if (outcome === "failed" || outcome === "unmanaged") throw new Error(`${ROLLOUTS.kind} ${name}: ${verdict.text}`);
  if (options.watch && !isFinal(outcome))
    throw new Error(`timed out waiting for ${ROLLOUTS.kind} ${name}: ${verdict.text}`);
  await checkRevision(cluster, name, options);
}

export async function showStatus(
  cluster: Cluster,
  subject: Subject,
  options: Options,
  invocation: Invocation,
): Promise<void> {
  if ("rollout" in subject) return followRelease(cluster, subject.rollout, options, invocation);
  const workload = await readWorkload(cluster, subject);
  // Outside a release, as on a first deploy, only the workload knows how its pods are doing.
  const release = isInRelease(workload) ? await managingRelease(cluster, subject, workload) : undefined;
  if (release) return followRelease(cluster, release.rollout.metadata.name, options, invocation);
  const isText = options.output === "text";
  const session = sessionOf(cluster, {}, (line) => isText && say(invocation, line));
  const status = await awaitUpdate(session, subject, options);
  if (!isText) printData(invocation, options.output, status);
  if (status.outcome === "failed") throw new Error(status.message);
  if (isText) say(invocation, status.message);
}
