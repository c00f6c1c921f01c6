import { X509Certificate } from "node:crypto";
import { mkdtemp, readdir, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { systemClock } from "#kube/time";
import { DAY, renewed } from "./certificates.ts";
import { externalCertRotator, issuingRotator } from "./rotators.ts";
import { folderStore } from "./stores.ts";

const settings = { hosts: ["localhost"], renewBefore: 180 * DAY, checkPeriod: 30_000 };
const authorities = (bundle) => bundle.match(/-----BEGIN[^]+?END CERTIFICATE-----/g);
const trusts = (bundle, { cert }) =>
  authorities(bundle).some((each) => new X509Certificate(cert).verify(new X509Certificate(each).publicKey));

test("an authority near its end is replaced while a slow replica and a slow API server always agree", async () => {
  let [now, files, published] = [Date.now(), {}, ""];
  const clock = { now: () => now, elapsed: () => now };
  const store = async () => ({ files, replace: async (next) => void (files = next) });
  const publish = async (bundle) => published !== (published = bundle);
  const replicas = [1, 10].map((every) => ({ every, rotator: issuingRotator(store, clock, { ...settings, publish }) }));
  const history = [];
  for (let round = 0; round < 60; round++) {
    now += round === 5 ? 3500 * DAY : settings.checkPeriod;
    for (const replica of replicas.filter(({ every }) => round % every === 0)) {
      replica.presents = await replica.rotator.load();
      await replica.rotator.publish();
    }
    history.push(published);
    for (const bundle of history.slice(-3))
      for (const { presents } of replicas) expect(trusts(bundle, presents)).toBe(true);
  }
  expect([...new Set(history)].map((bundle) => authorities(bundle).length)).toEqual([1, 2, 2, 1]);
  expect(trusts(history[0], replicas[1].presents)).toBe(false);
});

test("keys on disk are private, and a lost folder is filled again with the same certificate", async () => {
  const parent = await mkdtemp(join(tmpdir(), "trimtab-test-"));
  const folder = join(parent, "certs");
  const rotator = issuingRotator(folderStore(folder), systemClock, settings);
  const first = await rotator.load();
  await rm(folder, { recursive: true });
  expect(await rotator.load()).toEqual(first);
  expect(await issuingRotator(folderStore(folder), systemClock, settings).load()).toEqual(first);
  expect((await stat(folder)).mode & 0o777).toBe(0o700);
  for (const name of await readdir(folder)) expect((await stat(join(folder, name))).mode & 0o777).toBe(0o600);
  await rm(parent, { recursive: true });
});

test("an external certificate is presented only once the API server trusts its authority", async () => {
  const [old, next] = await Promise.all([0, 1].map(() => renewed(undefined, { ...settings, now: Date.now() })));
  let [stored, trusted] = [old, old];
  const store = async () => ({
    files: { "ca.crt": stored.authority.cert, "tls.crt": stored.serving.cert, "tls.key": stored.serving.key },
  });
  const rotator = externalCertRotator(store, systemClock, async (ca) =>
    ca === trusted.authority.cert ? undefined : "hooks",
  );
  expect(await rotator.load()).toEqual(old.serving);
  stored = next;
  expect(await rotator.load()).toEqual(old.serving);
  await expect(rotator.publish()).rejects.toThrow("the caBundle of hooks");
  trusted = next;
  expect(await rotator.load()).toEqual(next.serving);
});
