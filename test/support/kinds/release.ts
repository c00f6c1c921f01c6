/** One release on a real cluster, for any kind: the writes of its owner and of outsiders, and a watch on its pods. */

import { expect, inject } from "vitest";
import { ROLLOUTS } from "#api/rollout/schema";
import { forecast } from "#inspect/plan/forecast";
import { accepted } from "#kube/client/client";
import { PATCH_TYPES } from "#kube/patch";
import { NODES, pathOf } from "#kube/resource";
import { eventually, isReady, names } from "../cluster.ts";
import { limitsOf, tagOf, WORKLOADS, workloadOf } from "./release-workloads.ts";
import { podsAre, rollout, rolloutReaches } from "./rollout.ts";

export const KINDS = Object.keys(WORKLOADS);
/**
 * The chart's gates run the cases of every kind. The sandbox's repeat a Deployment's only, because no other kind is
 * released in another style there; `rollout-kinds` runs every kind under both.
 */
export const casesOf = (kinds) => kinds.filter((kind) => inject("chartDefaults") || kind === "Deployment");
export const isMinReady = (kind) => kind === "Deployment" && !inject("chartDefaults");
const updatedIn = (waves) => waves.flat().filter(({ action }) => /^(recreate|update)$/.test(action));
export const active = (pods) => pods.filter(({ metadata }) => !metadata.deletionTimestamp);
export const countOf = (pods, tag) => active(pods).filter((pod) => tagOf(pod) === tag).length;

export class Release {
  /** `options` are those of `workloadOf`, and `annotations`. By default its owner is a tool that applies server-side. */
  static async start(ns, kind, { steps = ["25%", "100%"], form = "apply", ...options } = {}) {
    const release = new Release(ns, kind, options);
    if (release.options.nodeSelector) await release.scale(release.options.replicas);
    await release.write(form);
    await ns.create(ROLLOUTS, rollout(steps, release.resource));
    await rolloutReaches(ns, { phase: "Healthy" });
    await podsAre(ns, { v1: release.options.replicas });
    release.states = await ns.record();
    return release;
  }

  constructor(ns, kind, options) {
    Object.assign(this, { ns, kind, ...WORKLOADS[kind] });
    this.options = { replicas: 4, ...(this.daemon && { nodeSelector: { [ns.name]: "yes" } }), ...options };
  }

  get = () => this.ns.get(this.resource, "web");

  manifest(changes = {}) {
    const options = { ...this.options, ...changes };
    const workload = workloadOf(this.kind, options);
    return JSON.parse(JSON.stringify({ ...workload, metadata: { name: "web", annotations: options.annotations } }));
  }

  /** Writes the whole manifest, with these changes from now on, in one of the forms that tools use. */
  async write(form, changes = {}) {
    const { ns, resource } = this;
    Object.assign(this.options, changes);
    const body = this.manifest();
    if (form === "replace") return ns.replace(body);
    if (form === "patch") return ns.patch(resource, "web", body);
    // Kubernetes 1.17 forgets a custom resource's owners at each write of its status.
    if (form === "client-side" || ns.server.minor < 18)
      return JSON.parse(await ns.kubectl(["apply", "-o", "json", "-f", "-"], body));
    const query = { fieldManager: "gitops", force: String(form === "force") };
    const path = pathOf(resource, { namespace: ns.name, name: "web" });
    return accepted(await ns.client.send({ method: "PATCH", path, query, contentType: PATCH_TYPES.apply, body }));
  }

  /** As an autoscaler, of pods or of nodes. */
  async scale(replicas) {
    const { ns } = this;
    this.options.replicas = replicas;
    if (!this.daemon) {
      const patch = () => ns.patch(this.resource, "web", { spec: { replicas } }, { subresource: "scale" });
      // An old server does not repeat a patch of `scale` that meets another write.
      return ns.server.minor < 22 ? eventually(patch) : patch();
    }
    for (const [i, { metadata }] of (await ns.client.list(NODES)).entries()) {
      const wanted = i < replicas ? "yes" : undefined;
      if (metadata.labels[ns.name] !== wanted)
        await ns.client.patch(NODES, metadata, { metadata: { labels: { [ns.name]: wanted ?? null } } });
    }
  }

  /** Waits until just so many pods have the tag, all are ready, and there are enough. MinReady rests with its surge. */
  async rests(tag, count) {
    await eventually(async () => {
      const pods = await this.ns.pods();
      const { replicas } = this.options;
      const surge = isMinReady(this.kind) ? limitsOf(this.kind, this.options, replicas).surge : 0;
      const size = Math.max(Math.min(pods.length, replicas), pods.length - surge);
      expect([countOf(pods, tag), size, pods.filter((pod) => !isReady(pod)).length]).toEqual([count, replicas, 0]);
    });
  }

  /** What `trimtab plan` says about the manifest with these changes. */
  async plan(changes) {
    return (await forecast(this.ns.client, [this.manifest(changes)], this.ns.name, 100)).objects[0];
  }

  /** How many pods `plan` expects to be new when the release next waits for an approval. */
  async plannedStep(changes) {
    const { release, waves, holds } = await this.plan(changes);
    if (release) return release.steps[(release.at ?? 1) - 1].pods;
    const { wave } = holds.find(({ reason }) => reason === "AwaitingApproval");
    return (changes?.replicas ?? this.options.replicas) - updatedIn(waves.slice(wave - 1)).length;
  }

  /** Requires that `plan` sees the manifest of v1 as a rollback with no steps and, if it names pods, of just the new ones. */
  async expectPlannedRollback() {
    const { release, waves, holds, unfinished } = await this.plan({ tag: "v1" });
    if (this.resource.group === "apps") return expect(release).toMatchObject({ rollback: true, steps: [] });
    const moved = (await this.ns.pods()).filter((pod) => tagOf(pod) !== "v1");
    expect([names(updatedIn(waves).map((metadata) => ({ metadata }))), holds, unfinished]).toEqual([
      names(moved),
      [],
      [],
    ]);
  }

  most = async (tag) => Math.max(...(await this.states()).map((pods) => countOf(pods, tag)));
}
