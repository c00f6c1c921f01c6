/** One simulated cluster, as a scenario sees it. */

import { parseGates } from "#api/gates";
import { Client } from "#kube/client/client";
import { findCondition, isTrue } from "#kube/conditions";
import { keyOf } from "#kube/objects";
import { mergeDiff, PATCH_TYPES } from "#kube/patch";
import { EVENTS, LEASES, NAMESPACES, NODES } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { webhookConfigurations } from "#manager/install/webhook-manifests";
import { NAMES } from "#manager/names";
import { routeAt } from "#runtime/admission/reviews";
import { stateOf } from "#runtime/admission/scope/configuration";
import { triggersOf } from "#runtime/feature";
import { startKubernetes } from "./kubernetes.ts";
import { MANAGER, Replica } from "./replica.ts";
import { PHASES } from "./server/admission.ts";
import { MemoryServer } from "./server/server.ts";
import { idOf } from "./server/store.ts";
import { dice, VirtualClock } from "./time.ts";

export const NAMESPACE = "shop";

/** The chance of each fault at each opportunity. A run has a random half of them, so that rare orders of events get a turn. */
const FAULTS = {
  "crash after a write": 0.02,
  "freeze after a write": 0.02,
  "lost request": 0.03,
  "lost reply": 0.05,
  "slow request": 0.03,
  overload: 0.03,
  conflict: 0.08,
  "late watch": 0.04,
  "dropped watch": 0.02,
  "expired watch": 0.02,
};

export class World {
  clock = new VirtualClock();
  replicas = [];
  failure = undefined;
  /** When the manager last tried to write anything but its lease. */
  lastWrite = { at: 0 };
  /** What the managers have asked for, apart from Leases and watches. */
  requests = [];
  #events = [];
  #faults = new Map();
  #started = 0;

  constructor(seed, features) {
    this.seed = seed;
    this.dice = dice(seed);
    this.features = features;
    this.server = new MemoryServer({
      clock: this.clock,
      random: this.dice.random,
      // A feature may read the kinds of one that this run leaves out.
      kinds: FEATURES.flatMap(({ kinds }) => kinds ?? []),
    });
    this.server.callWebhook = (path, request, timeoutSeconds) => this.#review(path, request, timeoutSeconds);
    this.server.onForbidden = (message) => this.fail(message);
    this.store = this.server.store;
    this.store.listeners.add((change) => /^(leases|events)\./.test(change.id) || this.trace(change));
    this.user = this.as("user");
    this.onChange(EVENTS, ({ next }) =>
      this.check(
        next?.reason !== "MalformedMetadata" || this.scribbles,
        () => `we cannot read what we wrote: ${next.message}`,
      ),
    );
  }

  /** A client whose requests pass through admission, with no faults of their own. */
  as(name) {
    return new Client(this.server.transport(name), this.clock);
  }

  /** Installs Trimtab and starts its replicas: by default one or two, at random. */
  async start({ gates = "", flags = {}, replicas = this.dice.between(1, 2) } = {}) {
    const defaults = Object.fromEntries(
      this.features.flatMap((feature) => feature.flags ?? []).map((flag) => [flag.name, flag.default]),
    );
    this.settings = {
      gates: parseGates(gates),
      flags: { ...defaults, ...flags },
      namespace: NAMES.namespace,
      server: { minor: 34, podResize: true, ephemeralContainers: true },
    };
    this.trace(`${replicas} replicas, gates "${gates}"`);
    for (const name of ["default", NAMES.namespace, NAMESPACE])
      await this.user.create(NAMESPACES, { metadata: { name } });
    await startKubernetes(this);
    for (const configuration of webhookConfigurations(this.features, { url: "https://manager.invalid" })) {
      await this.user.create(
        [...this.server.resources.values()].find(({ kind }) => kind === configuration.kind),
        configuration,
      );
    }
    for (let i = 0; i < replicas; i++) this.#startReplica();
    await this.converge(() => !this.replicas.every(({ ready }) => ready) && "a replica is not ready");
  }

  #startReplica() {
    this.replicas = [...this.replicas.filter(({ alive }) => alive), new Replica(this, `manager-${++this.#started}`)];
  }

  #review(path, request, timeoutSeconds = 10) {
    const replica = this.dice.pick(this.replicas.filter(({ alive, ready, frozen }) => alive && ready && !frozen));
    return new Promise((resolve) => {
      const cancel = this.clock.after(replica ? timeoutSeconds * 1000 : 5, () => resolve(undefined));
      void routeAt(replica?.routes ?? new Map(), path)
        .route?.(request)
        .then((response) => {
          cancel();
          this.clock.after(this.dice.between(1, 5), () => resolve(response));
        });
    });
  }

  /** Whether any controller cannot start without this resource. */
  watches(resource) {
    const triggers = this.features.flatMap(({ controllers = [] }) => controllers).flatMap(triggersOf);
    return triggers.some(({ source, onDemand }) => !onDemand && source.resource === resource);
  }

  /** `chances` takes the place of the random half. */
  startFaults(chances) {
    this.#faults = new Map(Object.entries(chances ?? FAULTS).filter(() => chances || this.dice.chance(0.5)));
  }

  stopFaults() {
    this.#faults = new Map();
    this.trace("faults stop");
  }

  /** From now on the manager is killed after every write that changes something, or each that `matters` picks. */
  crashAfterEachWrite(matters = () => true) {
    this.onChange(undefined, ({ byManager, id }) => {
      if (!byManager || !matters(id) || /^(leases|events|secrets|\w+webhookconfigurations)\./.test(id)) return;
      for (const replica of this.replicas) this.crash(replica);
    });
  }

  /** From now on every write fails, and succeeds when one like it is tried again. */
  refuseEachWrite() {
    const owed = new Set();
    const shapeOf = (value, depth) =>
      depth > 0 && value?.constructor === Object
        ? Object.entries(value).map(([key, item]) => [key, shapeOf(item, depth - 1)])
        : 0;
    this.refuses = ({ method, path, query, body }) => {
      if (method === "GET" || query?.dryRun || /\/(leases|events)/.test(path)) return false;
      const sort = JSON.stringify([method, path, shapeOf(body, path.endsWith("/status") ? 1 : 2)]);
      return !owed.delete(sort) && Boolean(owed.add(sort));
    };
  }

  /** Whether the fault strikes now. */
  fault(name) {
    const strikes = this.#faults.has(name) && this.dice.chance(this.#faults.get(name));
    if (strikes) this.trace(`fault: ${name}`);
    return strikes;
  }

  crash(replica) {
    if (!replica.alive) return;
    replica.crash();
    this.clock.after(this.dice.between(100, 5000), () => this.#startReplica());
  }

  /** No manager runs for this long. */
  async outage(milliseconds) {
    for (const replica of this.replicas) replica.crash();
    await this.clock.sleep(milliseconds);
    this.#startReplica();
  }

  afterWrite(replica, request, response) {
    if (request.query?.dryRun) return;
    this.lastWrite = { at: this.clock.time, what: `${request.method} ${request.path}: ${response.code}` };
    if (response.code >= 400) this.trace(`${replica.name}: ${this.lastWrite.what} ${response.body.message}`);
    if (this.fault("expired watch")) this.store.compact();
    if (this.fault("crash after a write")) this.crash(replica);
    else if (this.fault("freeze after a write")) replica.freeze(this.dice.between(500, 30_000));
  }

  /** Someone else writes to the object just before the manager does. */
  async touch(path) {
    const body = { metadata: { annotations: { "example.com/touched": String(this.store.version) } } };
    await this.server.handle(
      { method: "PATCH", path: path.replace(/\/(status|resize|scale)$/, ""), body, contentType: PATCH_TYPES.merge },
      "bystander",
    );
  }

  /** Calls back at the instant of each change, with `{ old, next, by, byManager }`. This is where safety rules go. */
  onChange(resource, listener) {
    const id = resource && idOf(resource);
    this.store.listeners.add(
      (change) => (!id || change.id === id) && listener({ ...change, byManager: change.by === MANAGER }),
    );
  }

  /** Another controller: `act` gets an object a random while after it changes, and may return `{ again: milliseconds }`. */
  actor(resource, [soonest, latest], act) {
    const timers = new Map();
    const wake = (metadata, delay, prompt) => {
      const key = keyOf(metadata);
      if (timers.get(key)?.prompt) return;
      timers.get(key)?.cancel();
      const cancel = this.clock.after(delay, async () => {
        timers.delete(key);
        const object = this.store.get(resource, metadata);
        const result = object && (await act(object));
        if (result?.again !== undefined) wake(metadata, result.again, false);
      });
      timers.set(key, { cancel, prompt });
    };
    const poke = (metadata) => wake(metadata, this.dice.between(soonest, latest), true);
    this.onChange(resource, ({ next }) => next && poke(next.metadata));
    return poke;
  }

  /** Retries a user's request while no replica answers its webhook. Any other refusal is thrown. */
  async insist(request) {
    for (let tries = 0; ; tries++) {
      try {
        return await request();
      } catch (error) {
        if (tries > 200 || !(error.code >= 500)) throw error;
        await this.clock.sleep(1000);
      }
    }
  }

  /** Waits until `pending` returns nothing. What it last returned explains the failure if that takes too long. */
  async converge(pending, limit = 900_000) {
    for (const deadline = this.clock.time + limit; pending(); await this.clock.sleep(1000)) {
      if (this.clock.time > deadline) return this.fail(`no convergence: ${pending()}`);
    }
  }

  /** The manager must stop writing, and then stay silent. */
  async expectSilence() {
    // The silence of a cluster with no leader shows nothing.
    const holder = () => this.store.get(LEASES, { namespace: NAMES.namespace, name: NAMES.lease })?.spec.holderIdentity;
    const leads = ({ name, alive, frozen }) => name === holder() && alive && !frozen;
    await this.converge(() => !this.replicas.some(leads) && "there is no leader");
    // The mark of a policy that was admitted and then not stored is removed only at its deadline.
    const marked = (phase) => this.store.list(phase).some((each) => stateOf(each)?.pending.length > 0);
    await this.converge(() => Object.values(PHASES).some(marked) && "a webhook's scope keeps a mark");
    // A node gets its NodeImage only once it has been Ready for 30 s.
    const young = ({ status }) =>
      this.clock.now() - Date.parse(findCondition(status?.conditions, "Ready")?.lastTransitionTime) < 30_000;
    await this.converge(() => this.store.list(NODES).some(young) && "a node is new");
    // What still moves either gets there, or is reported as stalled at its deadline.
    const reporting = [...this.server.kinds.values()].map(({ resource }) => resource);
    const moves = ({ status }) => status?.lastProgressTime && isTrue(status.conditions, "Reconciling");
    await this.converge(() => {
      const object = reporting.flatMap((resource) => this.store.list(resource)).find(moves);
      return object && `${object.kind} ${object.metadata.name} stays Reconciling`;
    });
    this.lastWrite = { ...this.lastWrite, at: this.clock.time };
    await this.converge(
      () => this.clock.time - this.lastWrite.at < 15_000 && `the manager keeps writing: ${this.lastWrite.what}`,
      180_000,
    );
    const { at } = this.lastWrite;
    await this.clock.sleep(35_000);
    this.check(this.lastWrite.at === at, () => `a write after convergence: ${this.lastWrite.what}`);
    for (const { kind, metadata, status } of reporting.flatMap((resource) => this.store.list(resource))) {
      const ready = findCondition(status?.conditions, "Ready");
      const done = status?.observedGeneration === metadata.generation && ready?.reason !== "ProgressDeadlineExceeded";
      this.check(!ready || done, () => `${kind} ${metadata.name} has converged, and says ${JSON.stringify(status)}`);
    }
  }

  check(holds, explain) {
    if (!holds) this.fail(explain());
  }

  fail(message) {
    if (this.failure) return;
    this.trace(`FAILED: ${message}`);
    this.failure = { message, events: this.#events.length };
  }

  /** Text, or a change in the store. */
  trace(event) {
    this.#events.push([this.clock.time, event]);
  }

  /** The last lines of the trace, up to the failure if there was one. */
  story(lines) {
    return this.#events
      .slice(0, this.failure?.events)
      .slice(-lines)
      .map(([time, event]) => {
        const stamp = (time / 1000).toFixed(3).padStart(9);
        if (typeof event === "string") return `${stamp} ${event}`;
        const { by, resource, old, next, object } = event;
        const change = JSON.stringify(
          mergeDiff(
            old,
            next && { ...next, metadata: { ...next.metadata, resourceVersion: old?.metadata.resourceVersion } },
          ),
        );
        return `${stamp} ${by === MANAGER ? "manager" : by} ${old ? (next ? "changes" : "removes") : "creates"} ${resource.kind} ${object.metadata.name} ${next ? change : ""}`;
      });
  }
}
