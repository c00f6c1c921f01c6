/** What informers get through a hand-over, from a server that the test feeds by hand. */
import { PassThrough } from "node:stream";
import { expect, test, vi } from "vitest";
import { relayCollection } from "./collections.ts";
import { parseRequest } from "./request.ts";
import { Shard } from "./shard.ts";

const PODS = { group: "", resource: "pods", namespace: "shop" };

/** The canary has `shop` if `claimed`, or those of its objects that a selector picks. */
const route = ({ claimed = false, objectSelector, names = ["shop"] } = {}) => ({
  limits: [],
  claims: [{ id: 0, subset: "canary", objectSelector }],
  shared: [],
  defaultOnlyAgents: [],
  namespaces: [{ rules: claimed ? [0] : [], names }],
});
const byTier = (tier) => route({ objectSelector: { matchLabels: { tier } } });

function proxyOf(subset, first) {
  const clock = { time: 0, elapsed: () => clock.time, after: () => () => {} };
  let serial = 0;
  const tableOf = (routes) => ({ serial: ++serial, routes, retired: [] });
  const shard = new Shard(tableOf([first]), subset, { clock, onChange() {} });
  function open(search) {
    const url = `/api/v1/pods?${search}`;
    const request = parseRequest("GET", url);
    const server = Object.assign(new PassThrough(), {
      statusCode: 200,
      headers: { "content-type": "application/json" },
    });
    const call = { server, text: "" };
    const response = Object.assign(new PassThrough(), { writeHead: () => ({ flushHeaders() {} }) });
    response.on("data", (bytes) => {
      call.text += bytes;
    });
    const upstream = {
      async send(outgoing) {
        call.url = outgoing.url;
        return { message: server };
      },
    };
    const around = { shard, upstream, counters: { hidden() {} } };
    call.outcome = relayCollection(
      { request, target: request.target, headers: {}, url },
      response,
      around,
      () => {},
    ).then(
      () => (response.writableEnded ? "whole" : "cut"),
      (error) => error.code,
    );
    return call;
  }
  function answered(search, body) {
    const call = open(search);
    call.server.end(JSON.stringify(body));
    return call;
  }
  return { shard, clock, open, answered, publish: (...routes) => shard.apply(tableOf(routes)) };
}

const pod = (resourceVersion) => ({ metadata: { namespace: "shop", uid: "u", resourceVersion } });
const bookmark = (resourceVersion) => ({ type: "BOOKMARK", object: { metadata: { resourceVersion } } });

test("an informer that was between two watches lists again, though another client has made the same list", async () => {
  const { answered, publish, clock } = proxyOf("canary", route());
  await answered("", { items: [pod("5")] }).outcome;
  await answered("watch=1&resourceVersion=5", bookmark("9")).outcome;
  publish(route({ claimed: true }));
  const other = answered("resourceVersion=5&limit=9", { items: [pod("5")] });
  expect([await other.outcome, other.url]).toEqual(["whole", "/api/v1/pods?limit=9"]);
  const resumed = (version) => answered(`watch=1&resourceVersion=${version}`, bookmark("12")).outcome;
  expect([await resumed(9), await resumed(10)]).toEqual([410, "whole"]);
  // A server whose versions stand still is not refused for ever.
  clock.time = 90_000;
  expect(await resumed(9)).toBe("whole");
});

test("so does one that was between its list and its watch", async () => {
  const { answered, publish } = proxyOf("canary", route());
  const list = (resourceVersion) => answered("", { metadata: { resourceVersion }, items: [pod("5")] }).outcome;
  await list("9");
  publish(route({ claimed: true }));
  await list("10");
  const resumed = (version) => answered(`watch=1&resourceVersion=${version}`, bookmark("12")).outcome;
  expect([await resumed(9), await resumed(10)]).toEqual([410, "whole"]);
});

test("writes to a gained namespace wait for an informer that was between two watches", async () => {
  const { answered, publish, clock, shard } = proxyOf("canary", route());
  await answered("watch=1&resourceVersion=4", { type: "ADDED", object: pod("5") }).outcome;
  publish(route({ claimed: true }));
  clock.time = 20_000;
  expect(shard.relistBarrier.bars("shop")).toBe(true);
  await answered("", { items: [pod("5")] }).outcome;
  await answered("watch=1&resourceVersion=6", bookmark("6")).outcome;
  clock.time = 23_000;
  expect(shard.relistBarrier.bars("shop")).toBe(false);
});

test("a list that a gain overtakes fails, since it would have only part of the namespace", async () => {
  const { open, publish, shard } = proxyOf("canary", route());
  const judged = vi.spyOn(shard.visibilityOf(PODS), "judge");
  const list = open("");
  list.server.write(`{"items":[${JSON.stringify(pod("1"))},`);
  await vi.waitFor(() => expect(judged).toHaveBeenCalled());
  publish(route({ claimed: true }));
  list.server.end(`${JSON.stringify(pod("2"))}]}`);
  expect(await list.outcome).toBe("cut");
});

test("a paged list cannot go on across a gain, though another client has begun the same list since", async () => {
  const { answered, publish } = proxyOf("canary", route());
  async function page(token, next) {
    const call = answered(`limit=1${token ? `&continue=${token}` : ""}`, {
      metadata: { continue: next },
      items: [pod("5")],
    });
    const outcome = await call.outcome;
    return { outcome, url: call.url, next: call.text && JSON.parse(call.text).metadata.continue };
  }
  const before = await page("", "abc");
  publish(route({ claimed: true }));
  const after = await page("", "abc");
  expect((await page(before.next, "")).outcome).toBe(410);
  expect(await page(after.next, "")).toEqual({ outcome: "whole", url: "/api/v1/pods?limit=1&continue=abc", next: "" });
});

test("what was hidden during a change that is taken back is listed again", () => {
  const { shard, publish } = proxyOf("canary", byTier("a"));
  const visibility = shard.visibilityOf(PODS);
  visibility.sees({ namespace: "shop", labels: { tier: "other" } });
  publish(byTier("a"), byTier("b"));
  expect(visibility.sees({ namespace: "shop", labels: { tier: "a" } })).toBe(false);
  publish(byTier("a"));
  expect(visibility.catchUp("pods")).toBe(false);
});

test("a namespace that a long hand-over kept out of the table is listed once it is in", () => {
  const { shard, publish, clock } = proxyOf("", route({ names: [] }));
  const visibility = shard.visibilityOf(PODS);
  void shard.learn(PODS);
  expect(visibility.sees({ namespace: "shop" })).toBe(false);
  clock.time = 600_000;
  publish(route({ names: [] }), route({ names: [], claimed: true }));
  publish(route());
  expect(visibility.catchUp("pods")).toBe(false);
});

test("a write whose object's labels were not read holds up a hand-over by labels", () => {
  const { shard, publish } = proxyOf("", route());
  const end = shard.begin({ place: PODS });
  publish(route(), byTier("a"));
  expect([shard.state.applied, shard.begin({ place: PODS })]).toEqual([1, undefined]);
  end();
  expect([shard.state.applied, shard.mayWrite({ place: PODS, labels: {} })]).toEqual([2, true]);
});
