/** The two rules of gates, and what a rollback promises. They are judged from the store and from what providers said. */
import { holdOf } from "#api/rollout/hold";
import { progressOf, ROLLOUTS } from "#api/rollout/schema";
import { ROLLOUT_GATES } from "#api/rollout-gates/gate";
import { GATE_RUNS } from "#api/rollout-gates/run";
import { JOBS, PODS } from "#kube/resource";
import { tagOf } from "../../support/kinds/release-workloads.ts";
import { WEB } from "../release/outsiders.ts";
import { isActive } from "../scenarios/pods.ts";
import { FLAWS, neverRuns } from "./versions.ts";

export const reasonOf = (rollout) => rollout?.status?.conditions?.find(({ type }) => type === "Progressing")?.reason;
const millisecondsOf = (duration, seconds) => (duration ? Number.parseInt(duration, 10) : seconds) * 1000;

export class GateRules {
  /** Each form that the gate has had, and until when. */
  #gates = [{ until: Number.POSITIVE_INFINITY }];
  /** By hold: when it began, whether it was aborted, and when each step was last entered. */
  #attempts = new Map();
  /** The tags of which a ready pod was made to crash. */
  #crashed = new Set();
  /** By revision, when its gates were first overridden. */
  #overridden = new Map();
  #jobs = new Map();
  /** The rollback in force: `{ tag, since }`, and `moving` once the routes are back. */
  rejection;

  constructor(world, story, { promises, providers }) {
    Object.assign(this, { world, story, promises, providers, store: world.store });
    world.onChange(ROLLOUT_GATES, (change) => this.#gateChanged(change));
    world.onChange(story.resource, (change) => change.next?.metadata.name === WEB.name && this.#held(change));
    world.onChange(ROLLOUTS, (change) => this.#rolloutChanged(change));
    world.onChange(GATE_RUNS, (change) => this.#runChanged(change));
    world.onChange(JOBS, (change) => this.#jobChanged(change));
    world.onChange(PODS, (change) => this.#podChanged(change));
  }

  get #tag() {
    return tagOf(this.promises.workload.spec.template);
  }

  #attempt(id) {
    if (!this.#attempts.has(id))
      this.#attempts.set(id, { since: this.world.clock.time, began: this.world.clock.now(), entered: new Map() });
    return this.#attempts.get(id);
  }

  #gatesSince = (time) => this.#gates.filter(({ until }) => until > time).map(({ spec }) => spec);

  #gateChanged({ old, next }) {
    if (old?.metadata.generation === next?.metadata.generation) return;
    this.#gates.at(-1).until = this.world.clock.time;
    this.#gates.push({ spec: next && (next.spec ?? {}), until: Number.POSITIVE_INFINITY });
  }

  #held({ old, next, byManager }) {
    const { world } = this;
    const [was, is, tag] = [old && holdOf(old), holdOf(next), tagOf(next.spec.template)];
    const same = !old || tagOf(old.spec.template) === tag;
    world.check(same || !byManager, () => "rollback: the manager wrote the template");
    if (is) this.#attempt(is.id);
    if (old && is?.rejected && !was?.rejected) this.#checkRejection(is, tag);
    const stands = is?.rejected && !is.rejected.lifted;
    const { annotations = {} } = this.store.get(ROLLOUTS, WEB)?.metadata ?? {};
    const asks = ["retry", "override"].map((verb) => annotations[`trimtab.io/${verb}`]).join();
    if (this.rejection && !stands) {
      const meant = !same || this.story.lifted || asks !== this.rejection.asks || this.rejection.third;
      world.check(meant, () => "rollback: it ended, and nobody had asked for that");
    }
    if (!stands) this.rejection = undefined;
    else {
      const third = this.story.revisions.get(is.revision) !== tag;
      this.rejection ??= { tag, third, asks: this.#attempt(is.id).asks };
      if (!is.rejected.draining) this.rejection.moving ??= world.clock.time;
    }
    if (is) this.#attempt(is.id).asks ??= asks;
  }

  /** Only evidence against the new version rolls it back. */
  #checkRejection({ id, revision, rejected: { reason } }, template) {
    const { since, aborted } = this.#attempt(id);
    const tag = this.story.revisions.get(revision) ?? template;
    const { horizon } = this.promises;
    const gates = this.#gatesSince(since - (this.world.clock.time - horizon)).filter(Boolean);
    const allowed = [
      ...(FLAWS[tag] ?? []),
      ...(this.story.excused ?? []),
      this.#crashed.has(tag) && "NotReady",
      gates.some(({ checks }) => checks?.some(({ metric }) => metric?.noData === "Fail")) && "NoData",
      gates.some(({ onInconclusive }) => onInconclusive === "Fail") && "Inconclusive",
    ];
    const acts = this.#gatesSince(horizon).some((gate) => gate && (gate.mode ?? "RollBack") === "RollBack");
    const gated = acts && !(this.#overridden.get(revision) < horizon);
    this.world.check(
      reason === "Aborted" ? aborted : gated && allowed.includes(reason),
      () => `evidence: ${tag} was rolled back as ${reason}`,
    );
  }

  #rolloutChanged({ old, next }) {
    const [was, is] = [old, next].map((rollout) => progressOf(rollout?.status));
    const hold = this.promises.workload && holdOf(this.promises.workload);
    const { time } = this.world.clock;
    const [before, override] = [old, next].map((rollout) => rollout?.metadata.annotations?.["trimtab.io/override"]);
    if (override !== before) this.#overridden = new Map([[override, time]]);
    if (!is?.holdID) return;
    const attempt = this.#attempt(is.holdID);
    attempt.aborted ||= is.abort;
    if (!attempt.entered.has(is.currentStepIndex) || was?.currentStepIndex !== is.currentStepIndex)
      attempt.entered.set(is.currentStepIndex, this.world.clock.now());
    if (hold?.id !== is.holdID) return;
    if (!this.story.revisions.has(is.canaryRevision)) this.story.revisions.set(is.canaryRevision, this.#tag);
    const tag = this.story.revisions.get(is.canaryRevision);
    if (was?.holdID !== is.holdID || !/^(InRolling|Paused)$/.test(reasonOf(old))) return;
    const to = reasonOf(next) === "Finalising" ? this.story.steps.length + 1 : is.currentStepIndex;
    const exempt = hold.undone || hold.unchanged || tag === this.promises.stable || override === is.canaryRevision;
    if (to > was.currentStepIndex && !exempt) this.#checkPassage(tag, attempt, was.currentStepIndex, to);
  }

  /** Missing evidence never lets it through. A gate that has just been edited is not held against the manager. */
  #checkPassage(tag, { began, entered }, step, to) {
    const { world } = this;
    const [gate, ...later] = this.#gatesSince(this.promises.horizon);
    if (!gate || later.length > 0 || gate.mode === "Observe") return;
    const since = entered.get(step);
    const fail = (why) => world.fail(`evidence: ${tag} left step ${step} ${why}`);
    if (world.clock.now() - since < millisecondsOf(gate.duration, 180) - 1000) fail("before its duration");
    if (gate.onInconclusive === "Pass") return;
    if (neverRuns(tag)) fail("although it cannot run");
    for (const { name, observe, steps, metric, compare } of gate.checks ?? []) {
      if (observe || steps?.every((each) => each < step || each >= to) || metric?.noData === "Pass") continue;
      const good = this.providers.answers.filter((each) => each.check === name && each.tag === tag && each.good);
      const windows = new Map(
        good.filter((each) => each.window?.start > since - 1000).map((each) => [each.window.end, each]),
      );
      const events = [...windows.values()].reduce((sum, each) => sum + each.events, 0);
      const baseline = this.promises.pods.some((pod) => tagOf(pod) === this.promises.stable);
      const enough = metric
        ? windows.size >= 2
        : compare
          ? events >= compare.minSamples || ((!baseline || this.story.rescaled) && good.some(({ at }) => at >= began))
          : good.some((each) => each.step === step && each.at >= began);
      if (!enough) fail(`without the evidence of check ${name}`);
    }
  }

  /** No window counts twice: each write adds at most one look, for a window that was asked for and overlaps no other. */
  #runChanged({ old, next }) {
    const { world, story } = this;
    for (const { name, digest, type, looks = [], comparison } of next?.status?.checks ?? []) {
      if (!/metric|compare/.test(type)) continue;
      const before = old?.status?.checks?.find((each) => each.digest === digest);
      const ends = looks.map(({ time }) => Date.parse(time));
      const apart = ends.every((end, i) => i === 0 || end - ends[i - 1] >= story.interval);
      world.check(apart, () => `windows: those of check ${name} overlap: ${looks.map(({ time }) => time)}`);
      const [known, last] = [before?.looks?.at(-1)?.time, looks.at(-1)?.time];
      const added = last === known ? 0 : 1;
      const counted = (comparison?.looks ?? 0) - (before?.comparison?.looks ?? 0);
      const follows = added === 0 || looks.at(-2)?.time === known;
      world.check(follows && counted >= 0 && counted <= added, () => `windows: check ${name} lost or repeated a look`);
    }
  }

  /** Only the user may have a Job run again, by deleting it. */
  #jobChanged({ old, next, byManager }) {
    if (!old) return this.#jobMade(next);
    if (next || byManager) return;
    for (const [id, name] of this.#jobs) if (name === old.metadata.name) this.#jobs.delete(id);
  }

  #jobMade({ metadata: { name, labels } }) {
    const id = JSON.stringify([labels, this.#gates.length]);
    this.world.check(!this.#jobs.has(id), () => `jobs: ${name} repeats ${this.#jobs.get(id)}`);
    this.#jobs.set(id, name);
  }

  #podChanged({ old, next, by }) {
    const { world, rejection, promises } = this;
    if (next && world.crashes(next)) this.#crashed.add(tagOf(next));
    // A restore brings a failed pod back to life, and its workload then removes it.
    if (by === "backup") return;
    if (!isActive(next) || (old && tagOf(old) === tagOf(next)) || !(rejection?.moving < promises.horizon)) return;
    world.check(
      tagOf(next) !== rejection.tag || promises.slipped,
      () => `rollback: pod ${next.metadata.name} got the rejected version`,
    );
  }

  /** Of a workload that is rolled back: until every pod is stable again. */
  unreturned() {
    const { pods, size, stable } = this.promises;
    const back = pods.length === size && pods.every((pod) => tagOf(pod) === stable);
    return back ? undefined : `rollback: the ${size} pods should run ${stable}, and run ${pods.map(tagOf)}`;
  }
}
