/** Restarts take long, and whoever asks for one paces it. Here that is this process, whether a page is open or not. */
import type { Access } from "#kube/client/change";
import { messageOf } from "#kube/errors";
import { some } from "#kube/lists";
import { type Clock } from "#kube/time";
import { reportOf } from "#verbs/restart/report";
import { DEADLINE_SECONDS } from "#verbs/restart/request";
import { restartWorkload } from "#verbs/restart/restart";
import { titleOf } from "#verbs/target";
import type { Activity, PlanText } from "../../protocol.ts";
import type { Workload } from "./subject.ts";

const SHOWN_FOR = 600_000;
const OPTIONS = { deadlineSeconds: DEADLINE_SECONDS };

export class Restarts {
  /** By the workload's UID. */
  private readonly all = new Map<string, { readonly activity: Activity; readonly at: number }>();
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  activityOf({ object }: Workload): Activity | undefined {
    for (const [uid, { activity, at }] of this.all)
      if (activity.state !== "running" && this.clock.elapsed() - at > SHOWN_FOR) this.all.delete(uid);
    return this.all.get(object.metadata.uid)?.activity;
  }

  /** How many were asked for here. A restart changes nothing in the workload, so only this tells a page that it has missed one. */
  countOf({ object }: Workload): number {
    return this.counts.get(object.metadata.uid) ?? 0;
  }

  whyNot(workload: Workload): string | undefined {
    const running = this.activityOf(workload)?.state === "running";
    return running ? `this dashboard is restarting ${titleOf(workload.target)} already` : undefined;
  }

  async forecast(access: Access, { target }: Workload): Promise<PlanText> {
    const { clock, signal } = this;
    const warnings: string[] = [];
    const progress = (line: string): number => warnings.push(line.replace(/^warning: /, ""));
    const result = await restartWorkload({ ...access, dryRun: "server", clock, signal, progress }, target, OPTIONS);
    const { summary, leftOut, failures } = reportOf(target, result, true);
    const pods = result.restarted.length > 0 ? [`Pods: ${some(result.restarted)}`] : [];
    return {
      objects: [{ headline: summary, lines: [...pods, ...leftOut] }],
      notes: [],
      warnings: [...failures, ...warnings],
    };
  }

  /** Resolves once it has begun, and rejects if it fails before that. */
  begin(access: Access, workload: Workload): Promise<string> {
    const [{ clock, signal }, { target, object }] = [this, workload];
    const busy = this.whyNot(workload);
    if (busy) throw new Error(busy);
    this.counts.set(object.metadata.uid, this.countOf(workload) + 1);
    const note = (state: Activity["state"], message: string): unknown =>
      this.all.set(object.metadata.uid, { activity: { state, message }, at: clock.elapsed() });
    const begun = `The restart of ${titleOf(target)} has begun.`;
    note("running", begun);
    return new Promise((resolve, reject) => {
      const progress = (line: string): void => {
        note("running", line);
        resolve(begun);
      };
      restartWorkload({ ...access, clock, signal, progress }, target, OPTIONS)
        .then((result) => {
          const { summary, leftOut, failures } = reportOf(target, result, false);
          const message = [summary, ...leftOut].join(" ");
          if (failures.length > 0) throw new Error(`${failures.join("; ")}. ${message}`);
          note("done", message);
          return resolve(message);
        })
        .catch((error: unknown) => {
          note("failed", `The restart of ${titleOf(target)} failed: ${messageOf(error)}`);
          reject(error);
        });
    });
  }
}
