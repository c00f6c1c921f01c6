import { expect, test, vi } from "vitest";
import { Client } from "#kube/client/client";
import { PODS } from "#kube/resource";
import { systemClock } from "#kube/time";
import { meta } from "../../../test/support/unit/plans.ts";
import { Cache } from "../cache/cache.ts";
import { forObject, on } from "../feature.ts";
import { jsonLogger } from "../telemetry/log.ts";
import { Metrics } from "../telemetry/metrics.ts";
import { itself, source } from "../view.ts";
import { startController } from "./runner.ts";

test("a plan's gauges go when the term of leadership ends", async () => {
  const body = { metadata: { resourceVersion: "1" }, items: [{ metadata: meta("web") }] };
  const transport = { send: async () => ({ code: 200, body }), stream: () => new Promise(() => undefined) };
  const [client, term, metrics] = [new Client(transport, systemClock), new AbortController(), new Metrics()];
  const host = { clock: systemClock, random: () => 0, log: jsonLogger("silent") };
  const [pods, metric] = [source(PODS), { name: "room", help: "Room.", labelNames: ["name"] }];
  const plan = forObject(pods, () => ({ gauges: [{ metric, labels: { name: "web" }, value: 3 }] }));
  const runtime = { host, client, metrics, cache: new Cache(client, host, term.signal) };
  await startController({ name: "test", triggers: [on(pods, itself)], plan }, runtime, term.signal);
  await vi.waitFor(async () => expect(await metrics.registry.metrics()).toContain('room{name="web"} 3'), 30_000);
  term.abort();
  expect(await metrics.registry.metrics()).not.toContain("room{");
});
