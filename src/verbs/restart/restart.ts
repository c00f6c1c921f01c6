/** Restarts the containers of a whole workload, one request for each pod. */
import { BUDGETS } from "#api/budget/schema";
import { isCompleted, RESTART_LABEL, RESTARTS, type Restart } from "#api/restart/schema";
import { createObject } from "#kube/client/change";
import { FIELD_MANAGER } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { digest } from "#kube/hash";
import { type IntOrPercent, parseInt32 } from "#kube/int-or-percent";
import { some, sortedSet } from "#kube/lists";
import type { KubeObject, WholePod } from "#kube/objects";
import { slimPod } from "#workload/pod/pod";
import { type Pass, poll, type Session } from "../poll.ts";
import { readWorkload, type Target, titleOf } from "../target.ts";
import { readBudgets } from "./budgets.ts";
import { type Member, readMembers } from "./members.ts";
import { nextTurn, uidOf } from "./plan.ts";
import { type DraftRequest, failureOf, MANAGER_GRACE, type RequestOptions, requestFor } from "./request.ts";

export interface RestartOptions extends RequestOptions {
  /** In place of the workload's. */
  readonly maxUnavailable?: IntOrPercent;
}

export interface RestartResult {
  /** In a dry run, the pods that would be restarted. */
  readonly restarted: readonly string[];
  /** Pods with a container that is not running, and so has nothing to stop. */
  readonly skipped: readonly string[];
  /** Pods whose request the server refused. */
  readonly refused: readonly { readonly pod: string; readonly message: string }[];
  /** The `maxUnavailable` and the budgets that pace it. */
  readonly limits: readonly string[];
  /** In a dry run: the limit that has no room for even one pod at present. */
  readonly heldBy?: string;
}

interface Snapshot {
  readonly workload: KubeObject;
  /** All in the namespace, whoever made them. */
  readonly requests: readonly Restart[];
  readonly members: readonly Member[];
  readonly pods: readonly WholePod[];
}

const nameOf = ({ metadata }: KubeObject): string => metadata.name;
const podUidOf = ({ metadata }: Restart): string => metadata.labels?.[RESTART_LABEL.podUid] ?? "";

/** Requests are read before pods, so that a pod is never older than the news that its restart has ended. */
async function readSnapshot(session: Session, target: Target, { maxUnavailable }: RestartOptions): Promise<Snapshot> {
  const requests = await session.client.list(RESTARTS, { namespace: session.namespace });
  const workload = await readWorkload(session, target);
  const members = await readMembers(session, target, workload, { now: session.clock.now(), maxUnavailable });
  return { workload, requests, members, pods: members.flatMap(({ pods }) => pods) };
}

/** The pods with a request under way, or one that ended less than `minReadySeconds` ago. */
function restartingIn({ requests, members }: Snapshot, now: number): Set<string> {
  const settling = Math.max(0, ...members.map(({ minReadySeconds }) => minReadySeconds)) * 1000;
  const isRecent = ({ status }: Restart): boolean =>
    settling > 0 && now < Date.parse(status?.completionTime ?? "") + settling;
  return new Set(requests.filter((request) => !isCompleted(request) || isRecent(request)).map(podUidOf));
}

/**
 * A workload's requests are numbered. Two restarts that have read the same state both ask for the same next name, so one
 * of them gets a conflict and reads again, and together they stay within the limits.
 */
function nextName({ workload: { metadata }, requests }: Snapshot, offset: number): string {
  const prefix = `${metadata.name.slice(0, 32).replace(/[.-]+$/, "")}-restart-${digest(metadata.uid)}-`;
  const taken = requests.map(nameOf).filter((name) => name.startsWith(prefix));
  return `${prefix}${Math.max(0, ...taken.map((name) => parseInt32(name.slice(prefix.length)) ?? 0)) + 1 + offset}`;
}

/** One run. It restarts the pods that exist at its start: any later one is fresh. */
class WorkloadRestart {
  private readonly wanted: ReadonlySet<string>;
  private readonly earlier: ReadonlySet<string>;
  /** These two are by the pod's UID. */
  private readonly restarted = new Map<string, string>();
  private readonly refused = new Map<string, string>();
  private readonly warned = new Set<string>();

  constructor(
    private readonly session: Session,
    target: Target,
    private readonly options: RestartOptions,
    first: Snapshot,
  ) {
    const names = sortedSet(first.pods.flatMap(({ spec }) => spec.containers.map(({ name }) => name)));
    const unknown = options.containers?.filter((name) => !names.includes(name)) ?? [];
    if (unknown.length > 0 && first.pods.length > 0)
      throw new Error(
        `the pods of ${titleOf(target)} have no container ${unknown.join(", ")}; they have ${names.join(", ")}`,
      );
    this.wanted = new Set(first.pods.filter((pod) => this.containersOf(pod).length > 0).map(uidOf));
    this.earlier = new Set(first.requests.map(uidOf));
  }

  private containersOf({ spec }: WholePod): string[] {
    const own = spec.containers.map(({ name }) => name);
    return this.options.containers?.filter((name) => own.includes(name)) ?? own;
  }

  private isRunning(pod: WholePod): boolean {
    const statuses = pod.status?.containerStatuses;
    return this.containersOf(pod).every((name) => statuses?.find((each) => each.name === name)?.state?.running);
  }

  private draftFor(pod: WholePod, name: string): DraftRequest {
    return requestFor(pod, { name }, { ...this.options, containers: this.containersOf(pod) });
  }

  /** Notes the pods that have restarted since the start, by anyone's request, and throws at one that did not come back. */
  private takeStock({ requests, pods }: Snapshot): boolean {
    const before = this.restarted.size;
    const open = new Map(pods.filter((pod) => this.isOpen(pod)).map((pod) => [uidOf(pod), pod]));
    for (const request of requests.filter((each) => isCompleted(each) && !this.earlier.has(uidOf(each)))) {
      const pod = open.get(podUidOf(request));
      const named = request.spec.containers.map(({ name }) => name);
      if (!pod || !this.containersOf(pod).every((name) => named.includes(name))) continue;
      const failure = failureOf(request);
      if (failure) throw new Error(`pod ${nameOf(pod)}: ${failure}. No further pod is restarted`);
      open.delete(uidOf(pod));
      this.restarted.set(uidOf(pod), nameOf(pod));
      this.session.progress(`Pod ${nameOf(pod)} has restarted (${this.restarted.size} of ${this.wanted.size}).`);
    }
    return this.restarted.size > before;
  }

  private isOpen(pod: WholePod): boolean {
    return this.wanted.has(uidOf(pod)) && !this.restarted.has(uidOf(pod));
  }

  /** Resolves with the budget that has refused, if one has. Its word is final, whatever we have counted. */
  private async ask(snapshot: Snapshot, pods: readonly WholePod[]): Promise<{ asked: string[]; heldBy?: string }> {
    const asked: string[] = [];
    for (const pod of pods) {
      try {
        const draft = this.draftFor(pod, nextName(snapshot, asked.length));
        const { warnings } = await createObject(this.session, RESTARTS, draft, FIELD_MANAGER);
        for (const warning of warnings.filter((each) => !this.warned.has(each))) {
          this.warned.add(warning);
          this.session.progress(`warning: ${warning}`);
        }
        asked.push(nameOf(pod));
      } catch (error) {
        const refuser = hasCode(error, 403) ? error.status.details : undefined;
        if (refuser?.kind === BUDGETS.kind) return { asked, heldBy: `${BUDGETS.kind} ${refuser.name}` };
        // It is about this pod alone, as when its node can run no agent.
        if (!hasCode(error, 400)) throw error;
        this.refused.set(uidOf(pod), error.message);
      }
    }
    return { asked };
  }

  private resultOf({ pods }: Snapshot, limits: readonly string[]): RestartResult {
    const open = pods.filter((pod) => this.isOpen(pod));
    return {
      restarted: [...this.restarted.values()],
      skipped: open.filter((pod) => !this.refused.has(uidOf(pod))).map(nameOf),
      refused: open.flatMap((pod) => {
        const message = this.refused.get(uidOf(pod));
        return message ? [{ pod: nameOf(pod), message }] : [];
      }),
      limits,
    };
  }

  async pass(snapshot: Snapshot): Promise<Pass<RestartResult>> {
    const { members, pods } = snapshot;
    const advanced = this.takeStock(snapshot);
    const slim = pods.map((pod) => slimPod(pod));
    const limits = [...members.map(({ limit }) => limit), ...(await readBudgets(this.session, slim))];
    const titles = limits.map(({ title }) => title);
    const due = pods.filter((pod) => this.isOpen(pod) && this.isRunning(pod) && !this.refused.has(uidOf(pod)));
    if (this.session.dryRun) {
      await this.ask(snapshot, due.slice(0, 1));
      for (const pod of due) if (!this.refused.has(uidOf(pod))) this.restarted.set(uidOf(pod), nameOf(pod));
      const { pods: first, heldBy } = nextTurn(
        due.map((pod) => slimPod(pod)),
        limits,
        new Set(),
      );
      return { result: { ...this.resultOf(snapshot, titles), heldBy: first.length === 0 ? heldBy?.title : undefined } };
    }
    const restarting = restartingIn(snapshot, this.session.clock.now());
    const busy = pods.filter((pod) => restarting.has(uidOf(pod))).map(nameOf);
    const awaited = pods.some((pod) => this.isOpen(pod) && restarting.has(uidOf(pod)));
    if (due.length === 0 && !awaited) return { result: this.resultOf(snapshot, titles) };
    // Its controller spends the same maxUnavailable, and neither of us would see the other's next pod in time.
    const updating = members.find((member) => member.updating);
    if (updating) return { advanced, state: `Waiting for the update of ${updating.title} to end.` };
    const whole = new Map(due.map((pod) => [uidOf(pod), pod]));
    const turn = nextTurn(
      slim.filter((pod) => whole.has(uidOf(pod))),
      limits,
      restarting,
    );
    const { asked, heldBy = turn.heldBy?.title } = await this.ask(
      snapshot,
      turn.pods.flatMap((pod) => whole.get(uidOf(pod)) ?? []),
    );
    const underWay = sortedSet([...busy, ...asked]);
    return {
      advanced: advanced || asked.length > 0,
      state: underWay.length > 0 ? `Restarting ${some(underWay)}.` : `Waiting for room in ${heldBy ?? "its limits"}.`,
      ...(underWay.length > 0 && {
        extra: MANAGER_GRACE + 1000 * Math.max(...members.map((each) => each.minReadySeconds)),
      }),
    };
  }
}

/**
 * Resolves when every pod has had its turn. It rejects at the first pod that does not come back, or after waiting
 * `deadlineSeconds` for room. Requests that are under way by then, or when the signal aborts, run to their end.
 */
export async function restartWorkload(
  session: Session,
  target: Target,
  options: RestartOptions,
): Promise<RestartResult> {
  const restart = new WorkloadRestart(session, target, options, await readSnapshot(session, target, options));
  return poll(session, options.deadlineSeconds * 1000, async () =>
    restart.pass(await readSnapshot(session, target, options)),
  );
}
