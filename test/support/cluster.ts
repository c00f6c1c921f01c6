import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { ROLLOUT_GATES } from "#api/rollout-gates/gate";
import { Client } from "#kube/client/client";
import { discoverServer } from "#kube/client/discovery";
import { HttpTransport } from "#kube/client/http";
import { findConnection } from "#kube/config/connection";
import { versionOf } from "#kube/objects";
import { EVENTS, NAMESPACES, PODS, REPLICA_SETS } from "#kube/resource";
import { childController, systemClock } from "#kube/time";
import { Cache } from "#runtime/cache/cache";
import { jsonLogger } from "#runtime/telemetry/log";
import { source } from "#runtime/view";
import { DEFAULT_KUBERNETES, findBinaries } from "#sandbox/binaries";
import { Layout } from "#sandbox/layout";
import { admitsPods } from "#sandbox/sandbox";
import { run, succeeds } from "./run.ts";
import { startSandbox } from "./sandbox.ts";

export const host = { clock: systemClock, random: Math.random, log: jsonLogger("silent") };

/**
 * Calls `check` until it stops throwing, and resolves with what it returns. It asks less often the longer it has waited,
 * because two dozen tests that poll at once would take the CPU from the cluster that they wait for.
 */
export async function eventually(check, limit = 90_000) {
  const started = performance.now();
  for (;;) {
    try {
      return await check();
    } catch (error) {
      const waited = performance.now() - started;
      if (waited > limit) throw error;
      await sleep(Math.min(100 + waited / 8, 500));
    }
  }
}

/** `eventually`, after refused pods. Each refusal doubles a ReplicaSet's back-off, soon to minutes, and an edit ends the wait. */
export const withoutBackOff = (ns, check) =>
  eventually(async () => {
    const edit = { metadata: { annotations: { "example.com/retry": String(Date.now()) } } };
    for (const { metadata } of await ns.list(REPLICA_SETS)) await ns.patch(REPLICA_SETS, metadata.name, edit);
    return check();
  });

/** A kubectl before 1.20 lacks these, though its server has what they ask for. */
const LATER_FLAGS = /^--(cascade=(orphan|background|foreground)|dry-run=server)$/;

async function latestKubectl() {
  const { paths } = await findBinaries({
    kubernetesVersion: DEFAULT_KUBERNETES,
    env: process.env,
    signal: new AbortController().signal,
    progress() {},
  });
  return paths.kubectl;
}

/** An administrator's hands on one namespace of a sandbox. */
export class Namespace {
  static async create(layout) {
    const http = new HttpTransport(
      await findConnection({ kubeconfig: layout.kubeconfig }, {}, systemClock),
      "trimtab-test",
    );
    const ns = new Namespace(layout, http, `test-${randomBytes(4).toString("hex")}`);
    await ns.client.create(NAMESPACES, { metadata: { name: ns.name } });
    ns.server = await discoverServer(ns.client);
    await eventually(async () => expect(await admitsPods(ns.client, ns.name, ns.server.minor)).toBe(true));
    return ns;
  }

  constructor(layout, http, name) {
    Object.assign(this, { layout, http, name, client: new Client(http, systemClock), lifetime: childController() });
  }

  async close() {
    this.lifetime.abort();
    await this.http.close();
  }

  /** Deletes the namespace too. */
  async remove() {
    await this.client.delete(NAMESPACES, await this.client.get(NAMESPACES, { name: this.name }));
    await this.close();
  }

  get = (resource, name) => this.client.get(resource, { namespace: this.name, name });
  list = (resource, labelSelector) => this.client.list(resource, { namespace: this.name, labelSelector });
  create = (resource, object) =>
    this.client.create(resource, { ...object, metadata: { namespace: this.name, ...object.metadata } });
  patch = (resource, name, body, options) => this.client.patch(resource, { namespace: this.name, name }, body, options);
  label = (pod, labels) => this.patch(PODS, pod.metadata.name, { metadata: { labels } });

  /** Resolves with `{ code, stdout, stderr }`. */
  async tryKubectl(args, input) {
    const flags = [
      `--kubeconfig=${this.layout.kubeconfig}`,
      `--cache-dir=${this.layout.state("kubectl")}`,
      `--namespace=${this.name}`,
    ];
    const isTooOld = this.server?.minor < 20 && args.some((word) => LATER_FLAGS.test(word));
    return run(isTooOld ? await latestKubectl() : this.layout.kubectl, [...flags, ...args], {
      input: typeof input === "object" ? JSON.stringify(input) : input,
    });
  }

  kubectl = (args, input) => succeeds(this.tryKubectl(args, input));

  /**
   * `kubectl replace` writes at the version that it has just read, so any status update in between is a conflict, and a
   * person would try again. `manifest` may be a function that reads the object anew.
   */
  async replace(manifest, verb = "replace") {
    const result = await eventually(async () => {
      const tried = await this.tryKubectl([verb, "-f", "-"], await (manifest.call?.() ?? manifest));
      expect(tried.stderr).not.toContain("the object has been modified");
      return tried;
    });
    return succeeds(result);
  }

  /** Pods that are not terminating, by name. */
  async pods(labelSelector) {
    return (await this.list(PODS, labelSelector)).filter((pod) => !pod.metadata.deletionTimestamp);
  }

  /** Waits for an event with this reason and, if given, with this text or pattern. Resolves with its message. */
  event(reason, text = "") {
    return eventually(async () => {
      const events = await this.list(EVENTS);
      expect(events.map((event) => event.reason)).toContain(reason);
      const messages = events.flatMap((event) => (event.reason === reason ? event.message : []));
      const wanted = text instanceof RegExp ? expect.stringMatching(text) : expect.stringContaining(text);
      expect(messages).toContainEqual(wanted);
      return messages.findLast((message) => wanted.asymmetricMatch(message));
    });
  }

  /**
   * From now on, records the whole list of objects after every change. The function that it resolves with gives those
   * lists, once the watch has caught up with the server: a test never judges by a record that lacks its last changes.
   */
  async record(resource = PODS) {
    const cache = new Cache(this.client, host, this.lifetime.signal, this.name);
    const watched = source(resource);
    await cache.sync(watched);
    const { store } = cache.informer(watched);
    const states = [store.all()];
    const seen = new Map(store.all().map((object) => [object.metadata.uid, versionOf(object)]));
    store.listen((_, next) => {
      states.push(store.all());
      if (next) seen.set(next.metadata.uid, versionOf(next));
    }, this.lifetime.signal);
    return async () => {
      const live = [];
      const listedAt = await this.client.listPages(resource, { namespace: this.name }, (page) => live.push(...page));
      const isGone = (object) => versionOf(object) <= BigInt(listedAt) && !uids(live).includes(object.metadata.uid);
      const isUnseen = (object) => !(seen.get(object.metadata.uid) >= versionOf(object));
      await eventually(() => expect(names([...live.filter(isUnseen), ...store.all().filter(isGone)])).toEqual([]));
      return [...states];
    };
  }
}

export function testIn(layoutOf, cleanUp) {
  return test.extend({
    ns: async ({ task: _ }, use) => {
      const ns = await Namespace.create(layoutOf());
      await use(ns);
      await cleanUp?.(ns);
      await ns.close();
    },
  });
}

/** A release that a test leaves under way would be looked at every second, for as long as the sandbox runs. */
async function deleteGates(ns) {
  for (const gate of await ns.list(ROLLOUT_GATES)) await ns.client.delete(ROLLOUT_GATES, gate);
}

/** A test that gets `ns`, a fresh namespace in the shared sandbox. */
export const clusterTest = testIn(() => new Layout(inject("sandbox")), deleteGates);

/** The same, in a sandbox of this file's own: for tests that need other flags, or disturb the whole cluster. */
export function ownSandboxTest(flags) {
  let sandbox;
  beforeAll(async () => {
    sandbox = await startSandbox(flags);
  });
  afterAll(() => sandbox?.stop());
  return testIn(() => sandbox.layout);
}

/** The same, in a new sandbox for each test: for tests that leave the cluster unfit for another. */
export function freshSandboxTest(flags) {
  let sandbox;
  beforeEach(async () => {
    sandbox = await startSandbox(flags);
    return sandbox.stop;
  });
  return testIn(() => sandbox.layout);
}

export const condition = (object, type) => object.status?.conditions?.find((each) => each.type === type);
export const isReady = (pod) => !pod.metadata.deletionTimestamp && condition(pod, "Ready")?.status === "True";
export const imageOf = (pod) => pod.spec.containers[0].image;
export const stateOf = (pod) => pod.metadata.labels["lifecycle.apps.kruise.io/state"];
export const names = (objects) => objects.map(({ metadata }) => metadata.name).sort((a, b) => a.localeCompare(b));
export const uids = (objects) => objects.map(({ metadata }) => metadata.uid).sort((a, b) => a.localeCompare(b));
export const fewestReady = (states) => Math.min(...states.map((pods) => pods.filter(isReady).length));
