import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ANNOTATION } from "#api/keys";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { timestamp } from "#kube/objects";
import { controllerReference, PODS, REPLICA_SETS } from "#kube/resource";
import { contextOf, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { freePlace } from "./places.ts";
import { planSpread } from "./plan.ts";
import { spreadRule } from "./pod-rules.ts";
import { placeIn, takePlace } from "./take-place.ts";

const NAMES = ["a", "b", "c"];
const LARGEST = 2_147_483_647;
const targetRef = { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web" };
const ownerReferences = [controllerReference(REPLICA_SETS, { metadata: meta("web") })];
const spreadOf = (limits, tallies) => ({
  metadata: meta("web"),
  spec: { targetRef, subsets: limits.map((maxReplicas, at) => ({ name: NAMES[at], maxReplicas })) },
  status: tallies && { versionedSubsetStatuses: { versionIgnored: tallies } },
});

function member(name, options) {
  const match = JSON.stringify({ name: "web", subset: name[0] });
  return podOf(name, { ownerReferences, annotations: { [ANNOTATION.matchedSpread]: match }, ...options });
}

const membersFor = (counts) =>
  counts.flatMap((count, at) => Array.from({ length: count }, (_, i) => member(`${NAMES[at]}${i}`)));
const countsOf = (pods, subsets) =>
  NAMES.slice(0, subsets).map((name) => pods.filter(({ metadata }) => metadata.name[0] === name).length);
const costOf = ({ metadata }) => Number(metadata.annotations[ANNOTATION.deletionCost]);

function contextWith(spread, pods, replicas) {
  const contents = [
    [WORKLOAD_SPREADS, [spread]],
    [PODS, pods],
  ];
  return contextOf({
    view: viewOf(contents, () => ({ code: 200, body: { metadata: meta("web"), spec: { replicas } } })),
  });
}

/** The pods after one pass, dearest first, and how many of them it wrote to. */
function priced(limits, pods, replicas = pods.length) {
  const spread = spreadOf(limits);
  const { actions } = planSpread(spread, contextWith(spread, pods, replicas));
  const written = new Map(actions.map(({ subject, writes }) => [subject, writes[0].patch.metadata.annotations]));
  const after = pods.map(({ metadata, ...rest }) => ({
    ...rest,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...written.get(metadata.name) } },
  }));
  return { pods: after.sort((a, b) => costOf(b) - costOf(a)), writes: actions.length };
}

describe("under percentages, the costs that pods have before a scale-in", () => {
  test.for([
    [["50%", "50%"], [4, 4], 4, [2, 2]],
    [["50%", "50%"], [4, 4], 5, [3, 2]],
    [["50%", "50%"], [4, 4], 1, [1, 0]],
    [["30%", "70%"], [3, 7], 5, [2, 3]],
    [["10%", undefined], [4, 36], 30, [3, 27]],
    [["20%", "30%", "50%"], [4, 6, 10], 10, [2, 3, 5]],
    [["33%", "33%", "34%"], [2, 2, 2], 3, [1, 1, 1]],
    // Subset b had no nodes, so c took its share.
    [["50%", "50%", undefined], [4, 0, 4], 4, [2, 0, 2]],
  ])("of %j take %j to %j pods as %j", ([limits, counts, size, expected]) => {
    expect(countsOf(priced(limits, membersFor(counts)).pods.slice(0, size), limits.length)).toEqual(expected);
  });

  test("leave two subsets at every size as a new workload would fill them", () => {
    const inputs = [fc.integer({ min: 0, max: 100 }), fc.integer({ min: 1, max: 40 }), fc.boolean()];
    const property = fc.property(...inputs, (share, size, open) => {
      const filled = (pods) => [Math.ceil((share * pods) / 100), pods - Math.ceil((share * pods) / 100)];
      const { pods } = priced([`${share}%`, open ? undefined : `${100 - share}%`], membersFor(filled(size)));
      expect(pods.map((_, i) => countsOf(pods.slice(0, i), 2))).toEqual(pods.map((_, i) => filled(i)));
    });
    fc.assert(property, { seed: 18 });
  });

  test("allow for an unready pod, which goes first whatever it costs", () => {
    const { pods } = priced(["50%", "50%"], membersFor([4, 4]));
    const { metadata } = pods.find((pod) => pod.metadata.name[0] === "b");
    const sick = member(metadata.name, { annotations: metadata.annotations, ready: false });
    const after = priced(["50%", "50%"], [sick, ...pods.filter((pod) => pod.metadata !== metadata)]);
    expect([after.pods.at(-1).metadata.name, after.writes]).toEqual([metadata.name, 2]);
  });

  test("stay as they are when the workload grows, and move little when a pod goes", () => {
    const limits = ["50%", "50%"];
    const { pods } = priced(limits, membersFor([20, 20]));
    expect(priced(limits, pods, LARGEST).writes).toBe(0);
    expect(priced(limits, pods.toSpliced(1, 1), 40).writes).toBe(1);
  });

  test("fit in an annotation whatever the shares and the size", () => {
    const { pods } = priced(["0.000000001%", "99.999999999%"], membersFor([2, 2]), LARGEST);
    expect(pods.map(costOf).every((cost) => Number.isInteger(cost) && Math.abs(cost) <= LARGEST)).toBe(true);
  });
});

describe("a new pod, when the first subset takes 2", () => {
  const ago = (seconds) => timestamp(NOW - seconds * 1000);
  const promised = (seconds) => ({ replicas: 1, creatingPods: { a1: ago(seconds) } });
  function outcome(tally, pods, { surge = {}, dryRun = false }) {
    const spread = spreadOf([2, undefined], [{ name: "a", ...tally }]);
    const decide = takePlace({ version: "versionIgnored", key: "new", surge: new Map(Object.entries(surge)), dryRun });
    const { award, refusal, tentative, status } = decide(spread, contextWith(spread, membersFor([pods])));
    const entries = Object.keys(status?.versionedSubsetStatuses.versionIgnored[0].creatingPods ?? {});
    return [refusal?.code ?? placeIn(award).subset, ...entries, ...(tentative ? ["for now"] : [])].join(", ");
  }

  test.for([
    ["passes it if both exist", promised(0), 2, "b"],
    ["waits for one that was just admitted", promised(1), 1, "429, for now"],
    ["is refused while that one may yet be stored", promised(10), 1, "429"],
    ["takes the place of one that never came", promised(11), 1, "a, new"],
    ["leaves the place of one that came, however long ago", promised(25), 2, "b"],
    ["waits for the status to let go of a pod that has finished", { replicas: 2 }, 1, "b, for now"],
    ["is never refused in a dry run", promised(1), 1, "a", { dryRun: true }],
    ["shares a place in a surge", { replicas: 2 }, 2, "a, new", { surge: { a: 1 } }],
    ["but not one that is shared already", { replicas: 3 }, 3, "b", { surge: { a: 1 } }],
  ])("%s", ([, tally, pods, expected, options = {}]) => expect(outcome(tally, pods, options)).toBe(expected));

  test("that is tried again under its name keeps its place from the next pod, and from the undoing of its first try", () => {
    const ask = (key, spread, now) =>
      takePlace({ version: "versionIgnored", key, surge: new Map(), dryRun: false })(spread, {
        ...contextWith(spread, membersFor([1])),
        now,
      });
    const after = (spread, { status }) => ({ ...spread, status: status ?? spread.status });
    const start = spreadOf([2, undefined], [{ name: "a", replicas: 1 }]);
    const first = ask("new", start, NOW - 20_000);
    const retried = after(after(start, first), ask("new", after(start, first), NOW));
    expect(ask("next", retried, NOW).refusal?.code).toBe(429);
    expect(first.undo(retried)).toBeUndefined();
    expect(ask("new", retried, NOW).status).toBeUndefined();
  });

  test.for([
    ["in a surge", 3, 1, { a: 1 }],
    ["in a subset that was over its limit", 4, 3, {}],
  ])("takes the place of pods deleted %s, before the controller has seen them go", ([, replicas, deleted, surge]) => {
    const pods = membersFor([replicas]);
    const spread = pods.slice(0, deleted).reduce(
      (before, pod) => {
        const context = contextOf({ view: viewOf([], () => ({ code: 200, body: pod })) });
        const { decide } = freePlace(pod, { name: "web", subset: "a" }, "versionIgnored");
        return { ...before, status: decide(before, context).status ?? before.status };
      },
      spreadOf([2, undefined], [{ name: "a", replicas }]),
    );
    const decide = takePlace({ version: "versionIgnored", key: "new", surge: new Map(Object.entries(surge)) });
    expect(placeIn(decide(spread, contextWith(spread, pods)).award).subset).toBe("a");
  });

  test.for(['{"a":1}', '{"a":"many"}', '{"a":-5}', "[", "null"])("loses the surge annotation %s", (text) => {
    const spread = spreadOf([2, undefined], [{ name: "a", replicas: 2 }]);
    const metadata = meta("new", { ownerReferences, annotations: { [ANNOTATION.spreadSurge]: text } });
    const context = contextWith(spread, membersFor([2]));
    const { object, reservations } = spreadRule.review({ namespace: "shop", object: { metadata, spec: {} } }, context);
    expect(object.metadata.annotations[ANNOTATION.spreadSurge]).toBeUndefined();
    expect(placeIn(reservations[0].decide(spread, context).award).subset).toBe(text === '{"a":1}' ? "a" : "b");
  });
});
