/** Plays gated releases: outsiders interrupt them, the gate gives its verdict, and the workload is seen to its end. */
import { holdOf } from "#api/rollout/hold";
import { ROLLOUTS, restsRolledBack } from "#api/rollout/schema";
import { GATE_RUNS } from "#api/rollout-gates/run";
import { NODES } from "#kube/resource";
import { tagOf } from "../../support/kinds/release-workloads.ts";
import { WEB } from "../release/outsiders.ts";
import { finish, setUp } from "../release/play.ts";
import { BRISK, CHECKS, checksOf, Keepers } from "./keepers.ts";
import { Providers } from "./providers.ts";
import { GateRules, reasonOf } from "./rules.ts";
import { FLAWS, neverRuns, setNodeReady, Versions } from "./versions.ts";

const DEFAULT_TIMES = { warmUp: 30_000, interval: 60_000 };

/** With `defaults`, the story's gates and providers leave their times unset. */
export async function setUpGates(world, story, defaults) {
  Object.assign(story, { revisions: new Map() }, defaults ? DEFAULT_TIMES : { warmUp: 2000, interval: 4000 });
  const versions = new Versions(world);
  // A kubelet's first report says that its node is Ready.
  world.onChange(NODES, ({ old, next }) => old || world.clock.after(0, () => setNodeReady(world, next.metadata, true)));
  const cast = await setUp(world, story);
  const providers = new Providers(world, story);
  await providers.create(defaults ? {} : { lag: "2s", timeout: "3s" });
  const rules = new GateRules(world, story, { ...cast, providers });
  return { ...cast, versions, providers, rules, keepers: new Keepers(world, story, { ...cast, providers }) };
}

const MOVES = {
  others: { approve: 8, sync: 3, scale: 4, evict: 2, crash: 1, recover: 1, jump: 2, promote: 1, pause: 1, undo: 1 },
  keepers: { deploy: 3, upset: 4, editGate: 2, deleteGate: 1, abort: 2, retry: 3, override: 1 },
  network: { reapply: 2, prune: 1 },
};

async function interrupt(world, story, cast) {
  const { dice, clock } = world;
  const moves = Object.entries(MOVES)
    .filter(([who]) => cast[who])
    .flatMap(([who, weights]) => Object.entries(weights).flatMap(([move, weight]) => Array(weight).fill([who, move])));
  for (let count = dice.between(3, 9); count > 0; count--) {
    await clock.sleep(dice.pick([0, 500, 3000, 8000, 20_000, 35_000]));
    const [who, move] = dice.pick(moves);
    world.trace(`outsider: ${move}`);
    // The stable pods that a scale or an accident takes away may be back before a comparison has heard of it.
    story.rescaled ||= /scale|evict|jump/.test(move);
    await cast[who][move]();
    if (dice.chance(0.03)) await cast.others.deploy(cast.promises.stable);
  }
}

const openRuns = ({ store }) => store.list(GATE_RUNS).filter(({ status }) => !status?.endTime);
const holdsFor = (world, reason) =>
  openRuns(world).some(({ status }) =>
    status?.checks?.some((check) => check.state === "Waiting" && check.reason === reason),
  );

/** Approves each step until the release is over, is rolled back, or rightly needs more than an approval. */
export async function awaitVerdict(world, story, { others, promises, keepers }, limit = 900_000) {
  const rollout = () => world.store.get(ROLLOUTS, WEB);
  const isSettled = () => {
    const [{ metadata, status }, hold] = [rollout(), holdOf(promises.workload)];
    if (!hold || hold.rejected) return hold ? reasonOf(rollout()) === "RolledBack" : status.phase === "Healthy";
    const overridden = story.revisions.get(metadata.annotations?.["trimtab.io/override"]) === story.tag;
    const ungated = overridden || hold.undone || hold.ending || story.tag === promises.stable;
    // A flaw can be suspected just as the last stable pod goes, and then never be proved.
    const unproved = FLAWS[story.tag] && /\(Suspect\): no stable pod is left/.test(status.message);
    const stuck = (ungated && neverRuns(story.tag)) || /room for two versions/.test(status.message);
    return stuck || unproved || holdsFor(world, "NoBaseline");
  };
  for (const deadline = world.clock.time + limit; !isSettled(); await world.clock.sleep(2000)) {
    if (world.clock.time > deadline) return world.fail(`no verdict: ${rollout().status.message}`);
    await keepers.rerunJobs();
    await (story.size === 0 ? others.scale(2) : others.approve());
  }
}

/** With no release under way, nothing is written or asked. */
export async function expectQuiet(world, { providers }) {
  const busy = ({ status }) => !status?.endTime || status.outbox;
  await world.converge(() => world.store.list(GATE_RUNS).some(busy) && "a run stays open, or keeps a notification");
  await world.expectSilence();
  world.check(providers.lastAsked < world.clock.time - 35_000, () => "a provider was asked with no release under way");
}

/** A rollback stands through re-applies, scales and accidents, with its Rollout or without. */
async function liveWithRollback(world, story, cast, ending) {
  const { dice, clock, store, user } = world;
  const { others, rules } = cast;
  if (dice.chance(0.2)) {
    world.trace("outsider: restore");
    others.restore();
    await clock.sleep(20_000);
    await world.converge(() => rules.unreturned());
  }
  if (story.faulty) world.startFaults();
  world.trace(`rolled back, and then: ${ending}`);
  if (ending === "delete") await world.insist(() => user.delete(ROLLOUTS, store.get(ROLLOUTS, WEB)));
  if (ending === "disable") await others.edit(ROLLOUTS, { spec: { disabled: true } });
  for (let count = dice.between(2, 4); count > 0; count--) {
    await clock.sleep(dice.pick([0, 3000, 8000]));
    await others[dice.pick(["sync", "sync", "scale", "scale", "evict", "reapplyExport"])]();
  }
  world.stopFaults();
  await world.converge(() => rules.unreturned());
  await expectQuiet(world, cast);
  world.check(rules.rejection && !rules.unreturned(), () => rules.unreturned() ?? "rollback: it did not stand");
}

/** The one exception to No trace ends with the template, or with the annotation. */
async function lift(world, story, { others, promises, unfinished }) {
  story.abandoned = true;
  story.lifted = !neverRuns(story.tag) && world.dice.chance(0.4);
  if (story.lifted)
    await others.edit(story.resource, { metadata: { annotations: { "trimtab.io/rolled-back": null } } });
  else await others.deploy(world.dice.pick([promises.stable, "fixed"]));
  await world.converge(unfinished);
}

async function tryAgain(world, story, cast) {
  const { id } = holdOf(cast.promises.workload);
  await cast.keepers[world.dice.pick(["retry", "retry", "override"])]();
  await world.converge(() => holdOf(cast.promises.workload).id === id && "the release does not start again");
  await world.clock.sleep(2000);
  await awaitVerdict(world, story, cast);
}

export async function playGates(world, story) {
  const { dice } = world;
  const cast = await setUpGates(world, story);
  const { others, promises, providers, keepers, rules } = cast;
  await keepers.editGate();
  if (story.faulty) world.startFaults();
  if (story.faulty) providers.killsInMidLook = dice.pick([0, 0.03]);
  if (dice.chance(0.5)) keepers.upset();
  await keepers.deploy();
  await interrupt(world, story, cast);
  const leaves = dice.chance(0.2) && ![story.tag, ...promises.pods.map(tagOf)].some(neverRuns);
  Object.assign(providers, { trouble: {}, killsInMidLook: 0 });
  others.recover();
  if (leaves) return leaveInMidRelease(world, story, cast);
  world.stopFaults();
  await others.pause(false);
  await keepers.write({ ...BRISK, checks: checksOf(...Object.keys(CHECKS)) });
  await world.clock.sleep(story.faulty ? 45_000 : 5000);
  await awaitVerdict(world, story, cast);
  if (rules.rejection && !rules.rejection.third) {
    const ending = dice.pick(["stay", "delete", "disable"]);
    const { spec } = world.store.get(ROLLOUTS, WEB);
    await liveWithRollback(world, story, cast, ending);
    if (ending !== "stay" && dice.chance(0.6)) return lift(world, story, cast);
    if (ending === "delete") await world.user.create(ROLLOUTS, { metadata: WEB, spec });
    if (ending === "disable") await others.edit(ROLLOUTS, { spec: { disabled: false } });
    await world.converge(() => !restsRolledBack(world.store.get(ROLLOUTS, WEB)) && "the rollback is forgotten");
    if (dice.chance(0.4)) await tryAgain(world, story, cast);
  }
  // A comparison that has never had a stable pod beside the new ones needs the user's word.
  world.actor(GATE_RUNS, [100, 2000], () => holdsFor(world, "NoBaseline") && keepers.override());
  if (holdsFor(world, "NoBaseline") && !FLAWS[story.tag]) await keepers.override();
  if (FLAWS[story.tag] || rules.rejection)
    await others.deploy(dice.chance(0.5) && !FLAWS[promises.stable] ? promises.stable : "fixed");
  await finish(world, story, cast, "finish");
  return expectQuiet(world, cast);
}

/** The Rollout goes while its gate may be about to fail. Either the workload is handed back, or its rollback stands. */
async function leaveInMidRelease(world, story, cast) {
  const { store, user, dice } = world;
  const { others, keepers, rules, unfinished } = cast;
  if (dice.chance(0.6)) await keepers.abort().then(() => world.clock.sleep(dice.pick([0, 100, 2000, 8000])));
  story.abandoned = true;
  if (dice.chance(0.5)) await world.insist(() => user.delete(ROLLOUTS, store.get(ROLLOUTS, WEB)));
  else await others.edit(ROLLOUTS, { spec: { disabled: true } });
  await world.clock.sleep(5000);
  world.stopFaults();
  await world.converge(() => (rules.rejection ? rules.unreturned() : unfinished()));
  await expectQuiet(world, cast);
  if (rules.rejection) await lift(world, story, cast);
}
