import { expect, test } from "vitest";
import { PODS } from "#kube/resource";
import { fakeHost } from "../../../../test/support/unit/fake-clock.ts";
import { meta } from "../../../../test/support/unit/plans.ts";
import { stateOf } from "./configuration.ts";
import { probeAnswer, Widener } from "./widener.ts";

const webhook = { phase: "validating", name: "v.test", path: "/v", configuration: "own", installed: "all", rules: [] };
const tracker = { digest: "d", sources: [], knows: () => true, hasSeen: () => false, sourceOf: () => undefined };
const scopes = [{ namespaces: ["shop"], requests: [{ resource: PODS, operation: "DELETE" }] }];

/** Widens against a server that stores every write, but goes on using the old version after the first `missed`. */
async function widen(missed) {
  const host = fakeHost();
  const installed = { metadata: meta("all"), webhooks: [{ clientConfig: { url: "https://127.0.0.1/" } }] };
  const writes = [];
  async function store(draft) {
    writes.push({ ...draft, metadata: { ...meta("own"), ...draft.metadata } });
    return writes.at(-1);
  }
  const client = {
    create: (_resource, draft) => store(draft),
    patch: (_resource, _address, draft) => store(draft),
    async send({ method, path }) {
      const inUse = writes.length > missed ? stateOf(writes.at(-1)).serial : 0;
      if (method === "POST") return { code: 403, body: { message: probeAnswer(String(inUse)) } };
      const body = path.endsWith("/all") ? installed : writes.at(-1);
      return { code: body ? 200 : 404, body };
    },
  };
  const options = { host, client, settings: { server: { minor: 34 } } };
  const pending = { plural: "budgets", name: "web", scopes, deadline: host.clock.now() + 90_000 };
  let result;
  new Widener({ webhook, exempt: [], tracker }, options, "system").widen(pending).then(
    () => (result = "in use"),
    ({ message }) => (result = message),
  );
  await host.clock.run(() => result);
  return { result, pending: writes.map((each) => stateOf(each).pending.map(({ name }) => name)) };
}

test("a version that the server takes up is written once", async () => {
  expect(await widen(0)).toEqual({ result: "in use", pending: [["web"]] });
});

test("a version that the server misses is written again, with its pending policies", async () => {
  expect(await widen(1)).toEqual({ result: "in use", pending: [["web"], ["web"]] });
});

test("the policy is refused if the server takes up no version", async () => {
  const { result, pending } = await widen(Infinity);
  expect([result, pending.length]).toEqual([expect.stringContaining("a probe has not come back"), 4]);
});
