/** The five promises of docs/rollout.md as rules, judged from the store alone. */

import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { holdOf } from "#api/rollout/hold";
import { progressOf, ROLLOUTS } from "#api/rollout/schema";
import { jsonContains } from "#kube/json";
import { NODES, PODS, REPLICA_SETS } from "#kube/resource";
import { limitsOf, shareOf, tagOf } from "../../support/kinds/release-workloads.ts";
import { isActive, isAvailable, isReady, NEWS_DELAY } from "../scenarios/pods.ts";
import { WEB } from "./outsiders.ts";

const conditionOf = (rollout, type) => rollout?.status?.conditions?.find((each) => each.type === type);
const isOurs = (key) => /kruise|trimtab/.test(key) && !/rollout-id/.test(key);

export class Promises {
  /** By tag, the largest step that was approved since the version last had no pod. */
  #approved = new Map();
  /** A webhook that fails open was missed, which is the exception that the manual lists. */
  #slipped = false;
  /** What a workload that is created again is compared with. */
  #deleted;
  #sizes = [];
  #accidents = [];
  #unreadySince = new Map();
  #crashed = new Set();
  stable = "v1";

  constructor(world, story) {
    Object.assign(this, { world, story, store: world.store });
    this.#sizes.push({ size: this.size, until: Number.POSITIVE_INFINITY });
    world.server.onMissedWebhook = () => {
      this.#slipped = true;
    };
    // A restored Deployment may adopt its copy's ReplicaSet, and the copy then makes another. The manual lists that too.
    world.onChange(REPLICA_SETS, ({ by, next }) => {
      this.#slipped ||= by === "adopter" && story.style === "canary" && "trimtab.io/canary" in next.metadata.labels;
    });
    world.onChange(NODES, () => this.#noteSize());
    world.onChange(
      story.resource,
      (change) => change.object.metadata.name === WEB.name && this.#workloadChanged(change),
    );
    world.onChange(ROLLOUTS, (change) => this.#rolloutChanged(change));
    world.onChange(PODS, (change) => this.#podChanged(change));
  }

  get slipped() {
    return this.#slipped;
  }

  get workload() {
    return this.store.get(this.story.resource, WEB);
  }

  get size() {
    return this.story.daemon ? this.store.list(NODES).length : this.workload?.spec.replicas;
  }

  get pods() {
    return this.store.list(PODS).filter(isActive);
  }

  /** Anything after this may not have reached the manager, or Kubernetes' own controllers. */
  get horizon() {
    return this.world.clock.time - (this.story.faulty ? NEWS_DELAY : 3000);
  }

  #isAvailable = (pod) => isAvailable(this.world, pod, this.story.options.more.minReadySeconds);
  #recentSizes = () => this.#sizes.filter(({ until }) => until > this.horizon).map(({ size }) => size);
  #limits = (size) => limitsOf(this.story.kind, this.story.options, size);
  #recentAccidents = () => this.#accidents.filter((time) => time > this.horizon).length;

  #allowed(tag, size) {
    const step = this.#approved.get(tag) ?? Number.POSITIVE_INFINITY;
    const shares = this.story.steps.slice(0, step).map(({ replicas }) => shareOf(replicas, size));
    return step > this.story.steps.length ? Number.POSITIVE_INFINITY : Math.max(...shares);
  }

  #noteSize() {
    if (this.size === undefined || this.size === this.#sizes.at(-1).size) return;
    this.#sizes.at(-1).until = this.world.clock.time;
    this.#sizes.push({ size: this.size, until: Number.POSITIVE_INFINITY });
  }

  #workloadChanged({ old = this.#deleted, next }) {
    this.#noteSize();
    if (!next && !this.#isHeld(old.metadata)) this.#deleted = old;
    else if (next) this.#deleted = undefined;
    if (!old || !next) return;
    const [before, tag] = [old, next].map(({ spec }) => tagOf(spec.template));
    const [wasHeld, held] = [old, next].map(({ metadata }) => this.#isHeld(metadata));
    // The user's own word: a template changed at 0 replicas outside a release.
    const unstaged = before !== tag && !wasHeld && (this.size === 0 || this.story.abandoned);
    if (unstaged || (wasHeld && !held && before === tag)) this.stable = tag;
    // In a release that routes or adds pods, an approved version becomes the stable one once it has most of them.
    const [was, is] = [old, next].map(holdOf);
    if (this.story.style && was?.ending === "forward" && is && is.stable !== was.stable) this.stable = before;
    const retried = was?.rejected && is && !is.rejected;
    if ((before === tag && !retried) || tag === this.stable) return;
    if (!wasHeld) this.stable = before;
    const lingers = wasHeld && this.pods.some((pod) => tagOf(pod) === tag);
    this.#approved.set(tag, lingers ? (this.#approved.get(tag) ?? 1) : 1);
  }

  #isHeld({ annotations }) {
    return annotations?.["rollouts.kruise.io/in-progressing"] !== undefined;
  }

  /** Health, and which step is approved. */
  #rolloutChanged({ old, next }) {
    const { world, story } = this;
    if (!progressOf(old?.status) || !progressOf(next?.status) || story.abandoned || !this.workload) return;
    // A status about an earlier template lets no pod of this one through.
    const { holdID } = progressOf(next.status);
    if (holdID && holdID !== (this.workload.metadata.labels?.["trimtab.io/hold"] ?? holdID)) return;
    const tag = tagOf(this.workload.spec.template);
    const [from, to] = [old, next].map((rollout) => {
      const { reason } = conditionOf(rollout, "Progressing") ?? {};
      if (reason === "Finalising") return story.steps.length + 1;
      return /^(InRolling|Paused)$/.test(reason) ? progressOf(rollout.status).currentStepIndex : undefined;
    });
    if (from === undefined && to > 1) this.#approved.set(tag, Math.max(this.#approved.get(tag) ?? 1, to));
    if (to > from) {
      const { currentStepState, nextStepIndex, promoteFull } = progressOf(old.status);
      const meant = currentStepState === "StepReady" || nextStepIndex === to || promoteFull;
      world.check(meant, () => `health: step ${from} was left with no approval`);
      const byTimer = story.steps[from - 1].pause?.duration && to === from + 1 && !promoteFull;
      const empty = this.#recentSizes().every((size) => size === 0);
      world.check(!(byTimer && empty), () => `health: the timer of step ${from} ran with no pod`);
      const unhealthy = this.pods.filter(
        (pod) => tagOf(pod) === tag && this.#unreadySince.get(pod.metadata.uid) < this.horizon,
      );
      world.check(
        unhealthy.length === 0,
        () => `health: step ${from} was left with ${unhealthy.length} new pods unready`,
      );
      this.#approved.set(tag, Math.max(this.#approved.get(tag) ?? 1, to));
    }
    const [was, is] = [old, next].map((rollout) => conditionOf(rollout, "Succeeded")?.status === "True");
    if (was || !is || this.#recentSizes().length > 1 || tag !== this.stable) return;
    const good = this.pods.filter((pod) => tagOf(pod) === tag && this.#isAvailable(pod)).length;
    world.check(
      good + this.#recentAccidents() >= this.size,
      () => `health: Succeeded with ${good} of ${this.size} pods`,
    );
  }

  #podChanged({ old, next, by }) {
    const { world, story } = this;
    const { uid } = (next ?? old).metadata;
    if (isReady(next)) this.#unreadySince.delete(uid);
    else if (!this.#unreadySince.has(uid)) this.#unreadySince.set(uid, world.clock.time);
    const dies = old && (world.crashes(old) || world.plague?.(old));
    const foreign = ["accident", "backup", "pod-collector"].includes(by) || (by === "kubelet" && dies);
    if (foreign && isReady(old) && !isReady(next)) this.#accidents.push(world.clock.time);
    // Whoever picked a pod for being down may not have seen it recover.
    if (old && isReady(next) && !isReady(old) && this.#crashed.delete(uid)) this.#accidents.push(world.clock.time);
    if (foreign && by === "kubelet") this.#crashed.add(uid);
    if (foreign || !this.workload) return;
    const matured = story.options.more.minReadySeconds && story.options.more.minReadySeconds + 3;
    if (isAvailable(world, old, matured) && !isReady(next)) this.#checkAvailability(old);
    if (isActive(next) && (!old || tagOf(old) !== tagOf(next))) this.#checkExposure(tagOf(next));
  }

  #isBeyond({ metadata }, size) {
    return /Stateful/.test(this.story.kind) && Number(metadata.name.split("-")[1]) >= size;
  }

  #checkAvailability(taken) {
    // A daemon's surge takes nothing from a node that has another ready pod.
    if (this.story.daemon && this.pods.some((pod) => isReady(pod) && pod.spec.nodeName === taken.spec.nodeName)) return;
    const sizes = this.#recentSizes();
    // A StatefulSet shrinks by ordinal, whatever state the other pods are in.
    if (this.#isBeyond(taken, Math.min(...sizes))) return;
    // Once it is handed back, a Parallel one does not look at the pods below the one that it replaces.
    if (this.story.kind === "StatefulSet" && !this.#isHeld(this.workload.metadata)) return;
    const floor = Math.min(...sizes.map((size) => this.#limits(size).floor));
    const available = this.pods.filter(isReady).length;
    // A canary Deployment's pods are extra, and do not stay to stand in for a pod of the workload that crashes.
    const isCopy = ({ metadata }) => "trimtab.io/canary" in metadata.labels;
    const crashed = isCopy(taken) ? this.pods.filter((pod) => !isCopy(pod) && this.#crashed.has(pod.metadata.uid)) : [];
    this.world.check(
      available + Math.max(this.#recentAccidents(), crashed.length) >= floor,
      () => `availability: only ${available} pods are ready, not ${floor}`,
    );
  }

  #checkExposure(tag) {
    if (tag === this.stable || tag !== tagOf(this.workload.spec.template)) return;
    if (this.#slipped || this.story.abandoned) return;
    const most = Math.max(...this.#recentSizes().map((size) => this.#allowed(tag, size) + this.#limits(size).surge));
    // A Parallel StatefulSet fills its ordinals without waiting for a scale-in whose deletion a fault has put off.
    const staying = this.pods.filter((pod) => !(this.story.faulty && this.#isBeyond(pod, this.size)));
    const exposed = staying.filter((pod) => tagOf(pod) === tag).length;
    this.world.check(exposed <= most, () => `exposure: ${exposed} pods run ${tag}, more than ${most}`);
  }

  /** Once nothing has moved for a while: no excess is left, the size is met, and a wait says what would end it. */
  unsettled() {
    const { size, pods, story } = this;
    const { status } = this.store.get(ROLLOUTS, WEB);
    const tag = tagOf(this.workload.spec.template);
    const exposed = pods.filter((pod) => tagOf(pod) === tag).length;
    const well = pods.every(isReady);
    if (well && tag !== this.stable && exposed > this.#allowed(tag, size))
      return `exposure: at rest ${exposed} of ${size} pods run ${tag}, more than ${this.#allowed(tag, size)}`;
    if (well && pods.length < size) return `availability: at rest there are ${pods.length} of ${size} pods`;
    if (status?.phase === "Progressing" && !/(trimtab|kubectl) .* -n shop/.test(status.message))
      return `silent stall: "${status.message}" names no remedy`;
    if (well && !story.faulty) this.#slipped = false;
    return undefined;
  }

  /** No trace, and the update has run to its end. */
  unfinished(manifest) {
    const { store, workload, pods, size } = this;
    const rollout = store.get(ROLLOUTS, WEB);
    if (rollout && !["Healthy", "Disabled"].includes(rollout.status?.phase))
      return `the Rollout says ${JSON.stringify(rollout.status)}`;
    const { currentStepState } = progressOf(rollout?.status) ?? {};
    if (rollout?.status.phase === "Healthy" && currentStepState !== "Completed")
      return `trace: the step's state stays ${currentStepState}`;
    if (store.get(BATCH_RELEASES, WEB)) return "trace: the BatchRelease is still there";
    const markers = [workload, ...store.list(REPLICA_SETS)]
      .flatMap(({ metadata }) => Object.keys({ ...metadata.annotations, ...metadata.labels }))
      .filter((key) => isOurs(key) && !(rollout && /workload-type/.test(key)));
    if (markers.length > 0) return `trace: markers are left: ${markers}`;
    const [spec, written] = [workload, manifest].map((each) =>
      JSON.parse(JSON.stringify({ ...each.spec, template: 0 })),
    );
    const held = spec.paused || [workload, ...store.list(REPLICA_SETS)].some((each) => each.spec.minReadySeconds > 100);
    if (held || !jsonContains(spec, written)) return `trace: the spec is not the user's: ${JSON.stringify(spec)}`;
    const done = pods.length === size && pods.every((pod) => tagOf(pod) === this.story.tag && this.#isAvailable(pod));
    return done ? undefined : `the pods have not converged: ${pods.map(tagOf)}`;
  }
}
