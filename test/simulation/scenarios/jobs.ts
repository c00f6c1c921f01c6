/** A BroadcastJob while nodes join and leave, and a cron job through an outage, under every fault. */

import { BROADCAST_JOBS } from "#api/broadcast-job/schema";
import { ADVANCED_CRON_JOBS as CRONS } from "#api/cron-job/schema";
import { LEASES, PODS } from "#kube/resource";
import { NAMES } from "#manager/names";
import { WEB } from "./cloneset.ts";
import { accident, isActive, NEWS_DELAY, percentOf } from "./pods.ts";
import { changingNodes, editor, nodeOf, settle, underFaults } from "./sets.ts";

const isFinished = (pod) => ["Succeeded", "Failed"].includes(pod?.status.phase);

function templateOf(seconds) {
  const containers = [{ name: "app", image: "web:v1", command: ["sleep", String(seconds)] }];
  return { spec: { restartPolicy: "Never", nodeSelector: { pool: "in" }, containers } };
}

export const broadcastJobScenario = {
  name: "broadcast-job",
  seeds: 15,
  kinds: ["BroadcastJob"],
  async play(world) {
    const { dice, store } = world;
    await world.start();
    const nodes = await changingNodes(world);
    const spec = {
      template: templateOf(dice.pick([1, 5])),
      parallelism: dice.pick([1, 2, "40%", 100]),
      completionPolicy: { type: dice.pick(["Always", "Never"]) },
      failurePolicy: { type: dice.pick(["Continue", "Continue", "FailFast"]) },
    };
    const status = () => store.get(BROADCAST_JOBS, WEB).status ?? {};
    const on = (node) => store.list(PODS).filter((pod) => nodeOf(pod) === node);
    const unserved = () => nodes.selected().filter((node) => !on(node).some(isFinished));
    let most = 0;
    let everFailed = false;
    world.onChange(PODS, ({ old, next, byManager }) => {
      everFailed ||= next?.status.phase === "Failed";
      if (!byManager) return;
      const node = nodeOf(next ?? old);
      most = Math.max(most, nodes.selected().length + nodes.recent().length);
      const active = store.list(PODS).filter(isActive).length;
      if (!old) {
        world.check(on(node).length === 1, () => `${node} runs the job twice`);
        world.check(active <= percentOf(spec.parallelism, most, Math.ceil), () => `${active} pods are active`);
      } else if (!next || next.metadata.deletionTimestamp !== old.metadata.deletionTimestamp) {
        const astray = !nodes.selected().includes(node) || nodes.recent().includes(node);
        world.check(
          !isFinished(old) && (astray || status().phase === "failed"),
          () => `the pod on ${node} was deleted`,
        );
      }
    });
    world.onChange(BROADCAST_JOBS, ({ old, next }) => {
      const phase = next.status?.phase === old?.status?.phase ? undefined : next.status.phase;
      const missed = unserved().filter((node) => !nodes.recent().includes(node));
      if (phase) world.check(!old.status?.completionTime, () => `the job left its final phase for ${phase}`);
      if (phase === "completed") world.check(missed.length === 0, () => `the job completed without ${missed.join()}`);
      if (phase === "failed")
        world.check(everFailed && spec.failurePolicy.type === "FailFast", () => "the job failed for no reason");
    });
    await world.user.create(BROADCAST_JOBS, { metadata: WEB, spec });
    const { edit } = editor(world, BROADCAST_JOBS);
    await underFaults(world, () => {
      const pod = dice.pick(store.list(PODS).filter(isActive));
      const change = () => nodes.change();
      return dice.pick([change, change, () => edit({ paused: dice.chance(0.5) }), () => pod && accident(world, pod)])();
    });
    await edit({ paused: false });
    const pending = () => {
      const { phase, desired, active } = status();
      if (phase === "failed") return store.list(PODS).some(isActive) && "a failed job has active pods";
      const open = spec.completionPolicy.type === "Never" || nodes.selected().length === 0;
      const caughtUp =
        open && phase === "running" && unserved().length === 0 && desired === nodes.selected().length && active === 0;
      return (
        phase !== "completed" &&
        !caughtUp &&
        `${unserved().join()} have not run; the job says ${JSON.stringify(status())}`
      );
    };
    // With no node the job can only wait, and would rightly miss its deadline.
    if (nodes.selected().length === 0) {
      await world.converge(pending);
      await nodes.join();
    }
    await settle(world, pending);
  },
};

export const cronJobScenario = {
  name: "cron-job",
  seeds: 6,
  kinds: ["AdvancedCronJob", "BroadcastJob"],
  async play(world) {
    const { dice, store, clock } = world;
    await world.start();
    await changingNodes(world);
    const [schedule, period] = dice.pick([
      ["* * * * *", 60_000],
      ["@every 20s", 20_000],
    ]);
    const spec = {
      schedule,
      timeZone: "Asia/Kathmandu",
      concurrencyPolicy: dice.pick(["Allow", "Forbid", "Replace"]),
      successfulJobsHistoryLimit: dice.pick([0, 1]),
      template: { broadcastJobTemplate: { spec: { template: templateOf(dice.pick([1, 30])) } } },
    };
    const runs = [];
    world.onChange(BROADCAST_JOBS, ({ old, next }) => {
      if (old) return;
      const time = Date.parse(next.metadata.annotations["apps.kruise.io/scheduled-at"]);
      world.check(time > (runs.at(-1) ?? 0), () => `${next.metadata.name} ran twice, or after a later run`);
      world.check(
        time <= clock.now() && clock.now() - time < period + NEWS_DELAY,
        () => `${next.metadata.name} is not the latest due`,
      );
      const active = store
        .list(BROADCAST_JOBS)
        .filter(({ status, metadata }) => !status?.completionTime && !metadata.deletionTimestamp);
      world.check(spec.concurrencyPolicy === "Allow" || active.length === 1, () => `${active.length} runs are active`);
      runs.push(time);
    });
    const last = (cron) => cron?.status?.lastScheduleTime ?? "";
    world.onChange(CRONS, ({ old, next }) => world.check(last(next) >= last(old), () => "lastScheduleTime moved back"));
    // Someone who clears children away at once, as a TTL of 0 would.
    if (dice.chance(0.5))
      world.actor(BROADCAST_JOBS, [1, 500], (child) => world.user.delete(BROADCAST_JOBS, child).catch(() => undefined));
    await world.user.create(CRONS, { metadata: WEB, spec });
    const { edit } = editor(world, CRONS);
    await underFaults(world, async () => {
      if (dice.chance(0.2)) await edit({ paused: dice.chance(0.5) });
      await clock.sleep(period / 2);
    });
    // With no write under way, every replica stops for over a hundred periods.
    await edit({ paused: true });
    await clock.sleep(NEWS_DELAY);
    const outage = 120 * period;
    await edit({ paused: false });
    for (const replica of world.replicas) replica.freeze(outage);
    await clock.sleep(outage);
    const resumed = clock.now();
    await world.converge(() => !(runs.at(-1) > resumed - period) && "no run made up for the outage", 120_000);
    await edit({ paused: true });
    await settle(world, () => {
      const { status } = store.get(CRONS, WEB);
      const children = store.list(BROADCAST_JOBS);
      const tidy =
        children.length <= spec.successfulJobsHistoryLimit &&
        !children.some(({ metadata }) => metadata.finalizers?.length);
      return (
        !(tidy && !status.active && Date.parse(status.lastScheduleTime) === runs.at(-1)) &&
        `${children.length} children; ${JSON.stringify(status)}`
      );
    });
  },
};

/** The leader freezes while a slow webhook holds its creation, and another replica takes over. */
export const lateWriteScenario = {
  name: "late-write",
  seeds: 2,
  kinds: cronJobScenario.kinds,
  async play(world) {
    const { server, store, clock } = world;
    await world.start({ replicas: 2 });
    const { callWebhook } = server;
    let answered;
    server.callWebhook = async (path, request, timeoutSeconds) => {
      if (request.resource.resource === BROADCAST_JOBS.plural && answered === undefined) {
        answered = false;
        const { holderIdentity } = store.get(LEASES, { namespace: NAMES.namespace, name: NAMES.lease }).spec;
        world.replicas.find(({ name }) => name === holderIdentity).freeze(60_000);
        await clock.sleep(30_000);
        answered = true;
      }
      return callWebhook(path, request, timeoutSeconds);
    };
    const runs = [];
    world.onChange(BROADCAST_JOBS, ({ old, next }) => old || runs.push(next.metadata.name));
    // With the next leader's child gone at once, only its deadline keeps the late write out.
    world.actor(BROADCAST_JOBS, [1, 500], (child) => world.user.delete(BROADCAST_JOBS, child).catch(() => undefined));
    const template = { broadcastJobTemplate: { spec: { template: templateOf(1) } } };
    await world.user.create(CRONS, { metadata: WEB, spec: { schedule: "*/5 * * * *", template } });
    await world.converge(() => !answered && "no creation has reached the webhook");
    await world.converge(
      () => !world.story(200).join().includes("broadcastjobs: 504") && "the late write was not refused",
      60_000,
    );
    world.check(runs.length === 1, () => `the runs are ${runs}`);
  },
};
