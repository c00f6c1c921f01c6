/** A release starts over with most pods new already, and the workload then shrinks. The seed picks the kind and the story. */
import { PODS } from "#kube/resource";
import { tagOf, WORKLOADS } from "../../support/kinds/release-workloads.ts";
import { setUp } from "../release/play.ts";
import { Stage } from "../release/stage.ts";

const SIZE = 8;
const KINDS = [...Object.keys(WORKLOADS).map((kind) => [kind, false]), ["Deployment", true]];

/** An undo that is taken back at once. */
async function applyAgain({ story, others }, size = SIZE) {
  story.tag = "v1";
  await others.sync("apply");
  Object.assign(story, { tag: "v2", size: story.daemon ? SIZE : size });
  await others.sync("apply");
}

/** The manager learns late that the orphans have an owner again. */
async function createAgainUnseen({ world, others }) {
  world.startFaults({ "late watch": 0.2 });
  await others.recreate();
  await world.clock.sleep(20_000);
  world.stopFaults();
}

/** How the release starts over, and the sizes that follow. */
const STORIES = [
  [applyAgain, [8, 7, 6, 4, 3, 2]],
  [(stage) => applyAgain(stage, 4), [4]],
  [(stage) => stage.others.pause(true).then(() => applyAgain(stage)), [8, 4, 2]],
  [
    function createAgainSmaller({ story, others }) {
      if (!story.daemon) story.size = 6;
      return others.recreate();
    },
    [6, 5, 4, 3],
  ],
  [createAgainUnseen, [8, 4]],
  [(stage) => stage.others.pause(true).then(() => createAgainUnseen(stage)), [8, 4]],
  [
    async function restoreBeforeFirstStep(stage) {
      await stage.others.pause(true);
      await applyAgain(stage);
      await stage.world.clock.sleep(60_000);
      stage.others.restore();
    },
    [8, 4],
  ],
];

export const scaleInScenario = {
  name: "rollout-scale-in",
  seeds: KINDS.length * STORIES.length * 4,
  quick: KINDS.length * STORIES.length,
  kinds: ["CloneSet", "StatefulSet", "DaemonSet", "Rollout"],
  async play(world) {
    const [kind, minReady] = KINDS[world.seed % KINDS.length];
    const [startOver, sizes] = STORIES[Math.floor(world.seed / KINDS.length) % STORIES.length];
    const { resource, daemon } = WORKLOADS[kind];
    const options = { maxSurge: 1, maxUnavailable: 1, podManagementPolicy: "Parallel", more: {} };
    const steps = [1, "75%", "100%"].map((replicas) => ({ replicas }));
    const workload = { kind, resource, daemon, options, size: SIZE, tag: "v1" };
    const story = { ...workload, steps, crashed: new Map(), minReady, replicas: 1 };
    const { others } = await setUp(world, story);
    const stage = new Stage(world, story, others);
    const rest = () => world.clock.sleep(60_000);
    await stage.release("v2", 2).then(rest);
    const [found, among] = [stage.podsOf("v2").length, stage.podsOf("v1").length + stage.podsOf("v2").length];
    await startOver(stage);
    if (story.size === SIZE) await rest();
    // The undo may have taken a new pod, and added a stable one.
    const leastAt = (size) => Math.floor(((found - 1) * size) / (among + 1));
    const left = stage.podsOf("v2").length;
    world.check(story.size < SIZE || left >= leastAt(SIZE), () => `${left} of ${found} new pods are left`);
    let replaced = false;
    world.onChange(PODS, ({ old, next }) => {
      replaced ||= next && tagOf(next) === "v1" && (!old || tagOf(old) !== "v1");
    });
    for (const size of sizes) {
      replaced = false;
      await others.scale(size).then(rest);
      const share = Math.max(Math.floor((found * size) / among), 1);
      const [fresh, stable] = ["v2", "v1"].map((tag) => stage.podsOf(tag).length);
      const facts = () => `at ${size} pods, ${fresh} are new and ${stable} stable, and the share is ${share}`;
      world.check(fresh <= share && stable > 0, facts);
      // Nodes leave one by one, so a DaemonSet may rightly have acted at a size in between.
      world.check(daemon || !replaced || fresh >= leastAt(size), () => `a pod went back needlessly: ${facts()}`);
    }
  },
};
