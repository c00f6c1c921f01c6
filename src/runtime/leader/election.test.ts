import { expect, test } from "vitest";
import { Client } from "#kube/client/client";
import { LEASES } from "#kube/resource";
import { MemoryServer } from "../../../test/simulation/server/server.ts";
import { fakeHost } from "../../../test/support/unit/fake-clock.ts";
import { Election, fenced } from "./election.ts";

const LEASE = { namespace: "shop", name: "lock" };
const TIMES = { leaseDuration: 15_000, renewDeadline: 10_000, retryPeriod: 2000 };

function clusterOf() {
  const host = fakeHost();
  const server = new MemoryServer(host);
  /** A candidate. `terms` has each of its terms with the time at which it began; `cutOff` loses its requests. */
  function join(identity, clock = host.clock) {
    const self = { terms: [], cutOff: false, stop: new AbortController() };
    const send = (request) => (self.cutOff ? Promise.reject(new Error("no route")) : server.handle(request, identity));
    const election = new Election(new Client({ send }, clock), { ...host, clock }, { ...LEASE, ...TIMES, identity });
    void election.run((term) => self.terms.push({ ...term, began: host.clock.time }), self.stop.signal);
    return Object.assign(self, { leads: () => self.terms.some((term) => term.holds()) });
  }
  return { ...host, server, join, lease: () => server.store.get(LEASES, LEASE) };
}

/** `a` leads from time 0, and `b` tries at 1 s, 3 s and so on. */
async function twoCandidates(clockOfB) {
  const cluster = clusterOf();
  const a = cluster.join("a");
  await cluster.advance(1000);
  return { ...cluster, a, b: cluster.join("b", clockOfB?.(cluster.clock)) };
}

test("a leader that renews keeps one term, even if the other's wall clock is an hour ahead", async () => {
  const { a, b, advance } = await twoCandidates((clock) => ({ ...clock, now: () => clock.now() + 3_600_000 }));
  await advance(120_000);
  expect([a.terms.length, a.leads(), b.terms]).toEqual([1, true, []]);
});

test("a leader that is cut off stops at its deadline, well before the next one starts", async () => {
  const { a, b, advance, lease } = await twoCandidates();
  a.cutOff = true;
  await advance(8999);
  expect(a.leads()).toBe(true);
  await advance(1);
  expect([a.leads(), a.terms[0].signal.aborted, b.leads()]).toEqual([false, true, false]);
  await advance(10_000);
  expect(b.terms).toMatchObject([{ began: 17_000 }]);
  expect(lease().spec).toMatchObject({ holderIdentity: "b", leaseTransitions: 1 });
});

test("a leader that stops gives the lease up, so the next one starts at its next try", async () => {
  const { a, b, advance } = await twoCandidates();
  await advance(500);
  a.stop.abort();
  await advance(2000);
  expect([a.leads(), b.terms]).toMatchObject([false, [{ began: 3000 }]]);
});

test("deleting the Lease does not make two leaders", async () => {
  const { a, b, advance, server, lease } = await twoCandidates();
  await advance(500);
  a.cutOff = true;
  server.store.write(LEASES, lease(), undefined);
  await advance(20_000);
  expect(b.terms).toMatchObject([{ began: 17_000 }]);
});

test("a write carries the time left on the lease, and a frozen process sends none after its deadline", async () => {
  const { a, clock } = await twoCandidates();
  const transport = fenced({ send: async (request) => request }, a.terms[0]);
  expect((await transport.send({ method: "PATCH" })).query).toEqual({ timeout: "14000ms" });
  // Time passes, and no timer fires.
  clock.time += 9000;
  await expect(transport.send({ method: "PATCH" })).rejects.toThrow("no longer the leader");
  expect(await transport.send({ method: "GET" })).toEqual({ method: "GET" });
});
