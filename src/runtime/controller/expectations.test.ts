import { expect, test } from "vitest";
import { Client } from "#kube/client/client";
import { CONFIG_MAPS } from "#kube/resource";
import { MemoryServer } from "../../../test/simulation/server/server.ts";
import { fakeHost } from "../../../test/support/unit/fake-clock.ts";
import { act, create, patch, remove } from "../actions.ts";
import { Cache } from "../cache/cache.ts";
import { on } from "../feature.ts";
import { Metrics } from "../telemetry/metrics.ts";
import { source } from "../view.ts";
import { startController } from "./runner.ts";

const MAPS = source(CONFIG_MAPS);
const draft = (name) => ({ metadata: { namespace: "shop", name } });

/**
 * A controller that makes one write in its first pass, behind a watch that is `lag` late. `passes` has the time of each
 * later pass, and what it saw. The ConfigMap `old` exists from the start.
 */
async function afterWrite(writeOf, { lag, losesReply = false, meanwhile }) {
  const { advance, ...host } = fakeHost();
  const { clock } = host;
  const direct = new MemoryServer(host).transport("test");
  const outsider = new Client(direct, clock);
  await outsider.create(CONFIG_MAPS, draft("old"));
  const transport = {
    async send(request) {
      if (request.method !== "GET") await meanwhile?.(outsider);
      const response = await direct.send(request);
      if (losesReply && request.method !== "GET") throw new Error("connection reset");
      return response;
    },
    stream: (request, onLine, signal) => direct.stream(request, (line) => clock.after(lag, () => onLine(line)), signal),
  };
  const [client, { signal }] = [new Client(transport, clock), new AbortController()];
  const passes = [];
  function plan(_key, { view }) {
    const maps = view.all(MAPS);
    passes.push({ at: clock.time, saw: maps.map(({ metadata, data }) => metadata.name + (data?.mark ?? "")).join() });
    return { actions: passes.length === 1 ? [act({ what: "write" }, "map", "a test", writeOf(maps[0]))] : [] };
  }
  const runtime = { host, client, metrics: new Metrics(), cache: new Cache(client, host, signal) };
  void startController({ name: "test", triggers: [on(MAPS, () => ["shop/key"])], plan }, runtime, signal);
  await advance(30_000);
  return passes.slice(1);
}

const WRITES = [
  ["a creation", () => create(CONFIG_MAPS, draft("new")), "old,new"],
  ["a patch", (old) => patch(CONFIG_MAPS, old, { data: { mark: "!" } }), "old!"],
  ["a deletion", (old) => remove(CONFIG_MAPS, old), ""],
];

test.for(WRITES)("after %s, the next pass waits until the watch shows it", async ([, write, saw]) => {
  expect((await afterWrite(write, { lag: 3000 }))[0]).toEqual({ at: 3000, saw });
});

test.for(WRITES)("if the watch does not show %s within 5 s, the server is read", async ([, write, saw]) => {
  const [first] = await afterWrite(write, { lag: 60_000 });
  expect([first.saw, first.at >= 5000 && first.at < 8000]).toEqual([saw, true]);
});

test.for(WRITES)("if the reply to %s is lost, the server is read at once", async ([, write, saw]) => {
  expect((await afterWrite(write, { lag: 60_000, losesReply: true }))[0]).toEqual({ at: 50, saw });
});

test("after a conflict, the next pass waits until the watch shows the other writer's change", async () => {
  const meanwhile = (outsider) => outsider.patch(CONFIG_MAPS, draft("old").metadata, { data: { mark: "?" } });
  expect((await afterWrite(WRITES[1][1], { lag: 3000, meanwhile }))[0]).toEqual({ at: 3000, saw: "old?" });
});
