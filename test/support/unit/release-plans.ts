/** A release as plain objects, for testing its plans and rules with no cluster. */

import { holdOf } from "#api/rollout/hold";
import { ROLLOUTS } from "#api/rollout/schema";
import { workloadHoldRule } from "#features/rollout/hold/admission";
import { withHold } from "#features/rollout/hold/record";
import { kindFor } from "#features/rollout/kinds/kinds";
import { jsonCopy } from "#kube/json";
import { mergePatch } from "#kube/patch";
import { controllerReference, MUTATING_WEBHOOKS, NODES, PODS, pathOf, REPLICA_SETS, REVISIONS } from "#kube/resource";
import { slimReplicaSet, templateIdOf } from "#workload/native/deployment";
import { WORKLOADS, workloadOf } from "../kinds/release-workloads.ts";
import { contextOf, meta, podOf, viewOf } from "./plans.ts";

/**
 * A workload whose pods have these tags, in the order of their ordinals and nodes; "v2!" is not ready. Its revisions
 * are named by tag. It is on `tag`, and held if that is not v1.
 */
export class ReleaseFixture {
  constructor(name, tags, { hold, gates = "", minor = 34, steps = ["25%", "100%"], ...options } = {}) {
    Object.assign(this, { name, gates, minor, options: { replicas: tags.length, ...options }, ...WORKLOADS[name] });
    this.tags = tags;
    const workloadRef = { apiVersion: this.manifest().apiVersion, kind: this.resource.kind, name: "web" };
    this.kind = kindFor(workloadRef);
    const strategy = { canary: { steps: steps.map((replicas) => ({ replicas })) } };
    this.rollout = { metadata: meta("web", { uid: "uid-rollout" }), spec: { workloadRef, strategy } };
    this.workload = this.#stored("v1");
    if (!hold) return;
    const { status } = this.#stored("v2");
    this.workload = { ...this.admit(this.manifest({ tag: "v2" })).object, status };
    this.revision = name === "Deployment" ? templateIdOf(this.workload.spec.template) : this.#label("v2");
    this.workload = jsonCopy(withHold(this.kind, this.workload, { ...this.hold, revision: this.revision, ...hold }));
  }

  get hold() {
    return holdOf(this.workload);
  }

  manifest(changes) {
    return jsonCopy({ ...workloadOf(this.name, { ...this.options, ...changes }), metadata: meta("web") });
  }

  #label = (tag) => (/Stateful/.test(this.name) ? `web-${tag}` : tag);

  #stored(tag) {
    const { replicas } = this.options;
    const updated = tag === "v1" ? replicas : this.tags.filter((each) => each.startsWith(tag)).length;
    const status = {
      observedGeneration: 1,
      currentRevision: "web-v1",
      updateRevision: this.daemon ? tag : `web-${tag}`,
      ...(this.daemon
        ? { desiredNumberScheduled: replicas, updatedNumberScheduled: updated }
        : { replicas, updatedReplicas: updated }),
    };
    return { ...this.manifest({ tag }), status };
  }

  #children() {
    const ownerReferences = [controllerReference(this.resource, { metadata: meta("web") })];
    return [...new Set(["v1", "v2", ...this.tags.map((tag) => tag.replace("!", ""))])].map((tag, i) => {
      const { selector, template } = this.manifest({ tag }).spec;
      const replicas = this.tags.filter((each) => each.startsWith(tag)).length;
      const annotations = {
        "deployment.kubernetes.io/revision": String(i + 1),
        "deployment.kubernetes.io/desired-replicas": String(this.options.replicas),
      };
      return {
        metadata: meta(`web-${tag}`, {
          labels: { app: "web", "pod-template-hash": tag },
          annotations,
          ownerReferences,
          ...this.revisionMetadata?.[tag],
        }),
        spec: { replicas, selector, template, ...this.replicaSets?.[tag] },
        status: { observedGeneration: 1, readyReplicas: this.tags.filter((each) => each === tag).length },
        revision: i + 1,
        data: { spec: { template } },
      };
    });
  }

  #pods() {
    return this.tags.map((marked, i) => {
      const tag = marked.replace("!", "");
      const [resource, owner] = this.name === "Deployment" ? [REPLICA_SETS, `web-${tag}`] : [this.resource, "web"];
      return podOf(`web-${i}`, {
        ready: marked === tag,
        node: `node-${i}`,
        labels: { app: "web", "controller-revision-hash": this.#label(tag) },
        ownerReferences: [controllerReference(resource, { metadata: meta(owner) })],
      });
    });
  }

  /** `more` are further `[resource, objects]` pairs. */
  context(more = []) {
    const children = this.#children();
    const live = [
      [REPLICA_SETS, children],
      [REVISIONS, children],
      [ROLLOUTS, [this.rollout]],
      [this.resource, [this.workload]],
    ];
    const answer = ({ path }) => {
      for (const [resource, items] of live) {
        const item = items.find(({ metadata }) => pathOf(resource, metadata) === path);
        if (item || pathOf(resource, { namespace: "shop" }) === path) return { code: 200, body: item ?? { items } };
      }
      return path.endsWith("/events") ? { code: 200, body: { items: [] } } : { code: 404, body: {} };
    };
    const nodes = this.tags.map((_, i) => ({ metadata: { name: `node-${i}` } }));
    const cached = [
      [REPLICA_SETS, children.map(slimReplicaSet)],
      ...live.slice(1),
      [PODS, this.#pods()],
      [NODES, nodes],
      [MUTATING_WEBHOOKS, [{ metadata: { name: "kruise-mutating-workloads" } }]],
    ];
    const context = contextOf({ view: viewOf([...cached, ...more], answer), gates: this.gates });
    return { ...context, server: { ...context.server, minor: this.minor } };
  }

  request(resource, object, oldObject, fieldManager) {
    const { group, version, plural } = resource;
    const operation = oldObject ? "UPDATE" : "CREATE";
    return {
      operation,
      namespace: "shop",
      resource: { group, version, resource: plural },
      object,
      oldObject,
      options: { fieldManager },
    };
  }

  admit(object, fieldManager) {
    return jsonCopy(
      workloadHoldRule.review(this.request(this.resource, object, this.workload, fieldManager), this.context()),
    );
  }

  /** Carries out a plan's patches of the workload, and returns what else it does. */
  carryOut({ actions = [] }) {
    const isOwn = ({ writes }) => writes.every(({ resource }) => resource === this.resource);
    for (const { writes } of actions.filter(isOwn))
      this.workload = mergePatch(this.workload, jsonCopy(writes[0].patch));
    return actions
      .filter((action) => !isOwn(action))
      .map(({ what, subject, reason }) => `${what} ${subject}: ${reason}`);
  }
}
