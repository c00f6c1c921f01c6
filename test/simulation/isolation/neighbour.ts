/** The healthy workload that nothing in another namespace may hurt. */
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { PODS } from "#kube/resource";
import { isReady } from "../scenarios/pods.ts";
import { NAMESPACE } from "../world.ts";

const ADDRESS = { namespace: NAMESPACE, name: "healthy" };
const labels = { tier: "healthy" };
/** Its pods need a few seconds, so this leaves no room for a manager that backs off or restarts. */
const PATIENCE = 60_000;

export class Neighbour {
  #version = 0;

  constructor(world, resource = CLONESETS) {
    Object.assign(this, { world, resource });
  }

  get pods() {
    return this.world.store.list(PODS).filter(({ metadata }) => metadata.namespace === NAMESPACE);
  }

  #spec() {
    const image = `healthy:v${this.#version}`;
    const template = {
      metadata: { labels },
      spec: { containers: [{ name: "app", image }], readinessGates: [{ conditionType: "InPlaceUpdateReady" }] },
    };
    return { replicas: 2 + (this.#version % 2), selector: { matchLabels: labels }, template };
  }

  async #converge() {
    const { replicas, template } = this.#spec();
    const done = (pod) => isReady(pod) && pod.spec.containers[0].image === template.spec.containers[0].image;
    await this.world.converge(
      () =>
        (this.pods.length !== replicas || !this.pods.every(done)) && `the healthy workload is not at v${this.#version}`,
      PATIENCE,
    );
  }

  async create() {
    const rollingUpdate = { podUpdatePolicy: "InPlaceIfPossible" };
    await this.world.user.create(this.resource, {
      metadata: ADDRESS,
      spec: { ...this.#spec(), updateStrategy: { rollingUpdate } },
    });
    await this.#converge();
  }

  /** Brings its pods' deletions to the webhook. */
  protect() {
    return this.world.user.create(BUDGETS, {
      metadata: ADDRESS,
      spec: { selector: { matchLabels: labels }, maxUnavailable: 2 },
    });
  }

  /** It is scaled and updated, and admission judges the deletion of one of its pods. */
  async expectUnharmed() {
    const { world } = this;
    this.#version++;
    await world.user.patch(this.resource, ADDRESS, { spec: this.#spec() });
    await this.#converge();
    const path = `/api/v1/namespaces/${NAMESPACE}/pods/${this.pods[0].metadata.name}`;
    const { code, body } = await world.server.handle({ method: "DELETE", path, query: { dryRun: "All" } }, "user");
    world.check(code === 200 || code === 429, () => `the deletion of a healthy pod got ${code}: ${body.message}`);
  }
}
