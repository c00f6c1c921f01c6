/** The buttons of a release's or a workload's page. Each is a command of the CLI, taken only on the state that was shown. */

import type { HistoryEntry } from "#features/rollout/commands";
import type { ReleaseTarget } from "#features/rollout/kinds/kind";
import { forecastWrite } from "#inspect/plan/forecast";
import { MOST_WAVES } from "#inspect/plan/limits";
import { idOf } from "#inspect/status/rows";
import { type Access, retryingConflicts } from "#kube/client/change";
import type { Client } from "#kube/client/client";
import { hasCode, messageOf } from "#kube/errors";
import { systemClock } from "#kube/time";
import { decideWith } from "#runtime/cache/cache-view";
import type { Workers } from "#runtime/context";
import type { View } from "#runtime/view";
import type { ActionForecast, ActionRequest, ActionResult, Activity, OfferedAction, Target } from "../../protocol.ts";
import { part, Refusal } from "../failure.ts";
import {
  actionsFor,
  type Command,
  commandFor,
  commandLine,
  type RestartCommand,
  type WriteCommand,
} from "./commands.ts";
import { confined, lookingOnly } from "./confined.ts";
import { planText } from "./plan-text.ts";
import { type Answer, RecentAnswers } from "./recent.ts";
import { Restarts } from "./restarts.ts";
import { describeRight, isAllowed } from "./rights.ts";
import { cachedSubject, historyFor, liveSubject, type Subject, seenOf, stateOf } from "./subject.ts";

export interface ActionHost {
  readonly client: Client;
  readonly workers: Workers;
  /** Ends the restarts that are under way. */
  readonly signal: AbortSignal;
  /** These two are as the dashboard's own command line gave them. */
  readonly context?: string;
  readonly kubeconfig?: string;
  readonly readOnly: boolean;
}

export interface Offer {
  readonly actions: OfferedAction[];
  readonly seen: string;
  readonly activity?: Activity;
}

const READ_ONLY = "the dashboard was started with --read-only";

export class Actions {
  private readonly rights = new RecentAnswers<boolean>(systemClock);
  private readonly histories = new RecentAnswers<HistoryEntry[]>(systemClock);
  private readonly restarts: Restarts;

  constructor(private readonly host: ActionHost) {
    this.restarts = new Restarts(systemClock, host.signal);
  }

  /** From the watches. Rights and revisions are read from the API server, but only now and then. */
  async offer(target: Target, view: View): Promise<Offer> {
    const names = actionsFor(target);
    const subject = names.length > 0 ? await decideWith(() => cachedSubject(target, view)) : undefined;
    if (!subject) return { actions: [], seen: "" };
    if (this.host.readOnly) {
      const disabled = { reason: "ReadOnly", message: READ_ONLY } as const;
      return {
        actions: names.map((name) => ({ name, disabled })),
        seen: seenOf(this.withRestarts(subject), undefined),
      };
    }
    const answer = await this.recentHistory(target, subject);
    const history = answer && "value" in answer ? answer.value : undefined;
    const unread = answer && "error" in answer ? answer.error : undefined;
    const actions = names.map(async (name) => ({
      name,
      disabled: await this.obstacle(commandFor(name, target, subject, history), name === "undo" ? unread : undefined),
    }));
    const activity = subject.workload && this.restarts.activityOf(subject.workload);
    return { actions: await Promise.all(actions), seen: seenOf(this.withRestarts(subject), history), activity };
  }

  /** Runs the command as a dry run on the server, and `plan` on what that would store. */
  forecast(request: ActionRequest): Promise<ActionForecast> {
    const { context, kubeconfig, workers } = this.host;
    const client = lookingOnly(this.host.client);
    const access = { client, namespace: request.target.namespace ?? "", dryRun: "server" } as const;
    return this.onSeen(access, request, async (command) => {
      const flags = Object.entries({ "-n": access.namespace, "--context": context, "--kubeconfig": kubeconfig });
      const words = [...command.words, ...flags.flatMap(([flag, value]) => (value ? [flag, value] : []))];
      const said = { summary: command.summary, command: commandLine(["trimtab", ...words]) };
      if ("restarts" in command)
        return { ...said, plan: { value: await this.restarts.forecast(access, command.restarts) } };
      const { resource, object, warnings } = await command.attempt(access);
      const write = { resource, old: command.before, object, warnings };
      return {
        ...said,
        plan: await part(async () => planText(await forecastWrite(client, write, MOST_WAVES, workers))),
      };
    });
  }

  async take(request: ActionRequest): Promise<ActionResult> {
    const { client, signal, readOnly } = this.host;
    if (readOnly) throw new Refusal("ReadOnly", READ_ONLY);
    const access = { client: confined(client.until(signal)), namespace: request.target.namespace ?? "" };
    return this.onSeen(access, request, async (command) => {
      if ("restarts" in command) return { message: await this.restarts.begin(access, command.restarts) };
      const { message, warnings } = await command.attempt(access);
      return { message: [message, ...warnings.map((warning) => `Warning: ${warning}`)].join(" ") };
    });
  }

  /**
   * The command writes against the version of the very objects that were compared with `seen`. After a conflict they are
   * read and compared again.
   */
  private async onSeen<T>(
    access: Access,
    { target, action, seen }: ActionRequest,
    run: (command: WriteCommand | RestartCommand) => Promise<T>,
  ): Promise<T> {
    if (!target.namespace || !actionsFor(target).includes(action))
      throw new Refusal("Refused", `${target.kind}/${target.name} has no action ${action}`);
    const movedOn = (): Refusal => {
      this.histories.forget(idOf(target));
      return new Refusal(
        "MovedOn",
        `${target.kind}/${target.name} has moved on since the page showed it; nothing was done`,
      );
    };
    return retryingConflicts(async () => {
      const subject = this.withRestarts(await liveSubject(access, target));
      if (!seen.startsWith(`${stateOf(subject)}.`)) throw movedOn();
      const history = action === "undo" ? await historyFor(access, subject) : undefined;
      if (history && seen !== seenOf(subject, history)) throw movedOn();
      const command = commandFor(action, target, subject, history);
      if (!command.right) throw new Refusal("Refused", command.objection.message);
      const objection = this.objectionTo(command);
      if (objection) throw new Refusal("Refused", objection);
      return run(command);
    });
  }

  private withRestarts(subject: Subject): Subject {
    return { ...subject, restarts: subject.workload && this.restarts.countOf(subject.workload) };
  }

  private objectionTo(command: Command): string | undefined {
    return ("restarts" in command ? this.restarts.whyNot(command.restarts) : undefined) ?? command.objection?.message;
  }

  /** A right that could not be reviewed is taken to be there: the write itself is judged anyway. */
  private async obstacle(command: Command, unread: unknown): Promise<OfferedAction["disabled"]> {
    const { right } = command;
    const review = right && (await this.rights.get(describeRight(right), "", () => isAllowed(this.host.client, right)));
    if (right && review && "value" in review && !review.value)
      return { reason: "Forbidden", message: `you may not ${describeRight(right)}` };
    if (right && hasCode(unread, 403)) return { reason: "Forbidden", message: messageOf(unread) };
    const message = this.objectionTo(command);
    return message ? { reason: "Refused", message } : undefined;
  }

  /** A workload's controller records a revision before it reports the generation as observed. */
  private recentHistory(target: Target, subject: Subject): Promise<Answer<HistoryEntry[]> | undefined> {
    const { metadata, status }: Partial<ReleaseTarget> = subject.workload?.object ?? {};
    const version = [stateOf(subject), metadata?.generation, status?.observedGeneration].join();
    const access = { client: confined(this.host.client), namespace: target.namespace ?? "" };
    return this.histories.get(idOf(target), version, () => historyFor(access, subject));
  }
}
