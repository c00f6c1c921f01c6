/** A release with traffic routing in the sandbox, judged by the stored objects. One namespace can have several. */
import { expect } from "vitest";
import { ROLLOUTS } from "#api/rollout/schema";
import { apply } from "#kube/client/apply";
import { accepted } from "#kube/client/client";
import { PATCH_TYPES } from "#kube/patch";
import { apiVersionOf, DEPLOYMENTS, pathOf, resource, SERVICES } from "#kube/resource";
import { clusterTest, condition, eventually } from "../cluster.ts";
import { DESTINATION_RULES, HTTP_ROUTES, ROUTE_CRDS, VIRTUAL_SERVICES } from "./routes.ts";

export const AUTOSCALERS = resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");

export async function installCrd(ns, crd) {
  const { group, versions, names } = crd.spec;
  await apply(ns.client, crd);
  const served = resource(`${group}/${versions[0].name}`, names.kind, names.plural);
  await eventually(() => ns.list(served));
  return served;
}

export const skipWithoutRouting = ({ ns, skip }) =>
  skip(ns.server.minor < 23, "these tests use Ingress v1 and autoscaling/v2");

/** A test whose `ns` is in the shared sandbox, which then serves HTTPRoutes and Istio's kinds. */
export const routingTest = clusterTest.extend({
  routeKinds: [
    async ({ ns, skip }, use) => {
      skipWithoutRouting({ ns, skip });
      const kinds = [HTTP_ROUTES, VIRTUAL_SERVICES, DESTINATION_RULES].map(({ kind }) => kind);
      for (const crd of ROUTE_CRDS) if (kinds.includes(crd.spec.names.kind)) await installCrd(ns, crd);
      await use(kinds);
    },
    { auto: true },
  ],
});

/** Applies server-side and without force, as a GitOps tool does. */
export async function sync(ns, of, name, spec, metadata = {}) {
  const body = { apiVersion: apiVersionOf(of), kind: of.kind, metadata: { name, ...metadata }, spec };
  const path = pathOf(of, { namespace: ns.name, name });
  const query = { fieldManager: "gitops" };
  return accepted(await ns.client.send({ method: "PATCH", path, query, contentType: PATCH_TYPES.apply, body }));
}

/** All that a release could leave on an object. */
export function traceOf({ spec, metadata: { labels, annotations, managedFields } }) {
  const owners = managedFields.filter(({ subresource }) => !subresource).map(({ time: _, ...entry }) => entry);
  return { spec, labels, annotations, owners };
}

export const serviceSpec = (name) => ({ selector: { app: name }, ports: [{ port: 80 }] });
export const ruleFor = (name) => ({ matches: [{ path: { value: `/${name}` } }], backendRefs: [{ name, port: 80 }] });
export const ingressSpec = (name) => ({
  rules: [
    { http: { paths: [{ path: "/", pathType: "Prefix", backend: { service: { name, port: { number: 80 } } } }] } },
  ],
});
export const refTo = (of, name) => ({ apiVersion: apiVersionOf(of), kind: of.kind, name });

/** An HTTPRoute's rules, each as its backends and their weights. */
export function weightsAre(ns, name, expected) {
  return eventually(async () => {
    const { rules } = (await ns.get(HTTP_ROUTES, name)).spec;
    const shown = rules.map(({ backendRefs }) => backendRefs.map((each) => `${each.name}=${each.weight}`).join(" "));
    expect(shown).toEqual(expected);
  });
}

export class RoutedRelease {
  /** Starts a Deployment, a Service and a Rollout of one name. `routing` is an entry of `trafficRoutings`. */
  static async start(ns, { name = "web", replicas = 2, strategy = "canary", routing, steps, ...plan }) {
    const release = new RoutedRelease(ns, name);
    const labels = { app: name };
    const template = { metadata: { labels }, spec: { containers: [{ name: "app", image: "web:v1" }] } };
    await ns.create(DEPLOYMENTS, {
      metadata: { name },
      spec: { replicas, selector: { matchLabels: labels }, template },
    });
    release.service = await sync(ns, SERVICES, name, serviceSpec(name));
    const trafficRoutings = routing && [{ service: name, gracePeriodSeconds: 0, ...routing }];
    const sized = steps.map((step) => ({ replicas: 1, ...step }));
    await ns.create(ROLLOUTS, {
      metadata: { name },
      spec: {
        workloadRef: refTo(DEPLOYMENTS, name),
        strategy: { [strategy]: { steps: sized, trafficRoutings, ...plan } },
      },
    });
    await release.reaches({ phase: "Healthy" });
    await eventually(async () => expect((await ns.get(DEPLOYMENTS, name)).status.availableReplicas).toBe(replicas));
    return release;
  }

  constructor(ns, name) {
    Object.assign(this, { ns, name });
  }

  get = () => this.ns.get(ROLLOUTS, this.name);

  reaches(status) {
    return eventually(async () => {
      const rollout = await this.get();
      expect(rollout.status, JSON.stringify(rollout.status)).toMatchObject(status);
      return rollout;
    });
  }

  async deploy(tag = "v2") {
    const change = [{ op: "replace", path: "/spec/template/spec/containers/0/image", value: `web:${tag}` }];
    await this.ns.patch(DEPLOYMENTS, this.name, change, { type: "json" });
    return this.reaches({ phase: "Progressing" });
  }

  pausedAt = (currentStepIndex) =>
    this.reaches({ phase: "Progressing", currentStepIndex, currentStepState: "StepPaused" });

  says = (text) => this.reaches({ message: expect.stringContaining(text) });

  async approve(step) {
    const { status } = await this.pausedAt(step);
    const change = { [status.blueGreenStatus ? "blueGreenStatus" : "canaryStatus"]: { currentStepState: "StepReady" } };
    await this.ns.patch(ROLLOUTS, this.name, { status: change }, { subresource: "status" });
  }

  /** Approves the last step, and requires a success that leaves the Services as they were. */
  async finish(step) {
    await this.approve(step);
    expect(condition(await this.reaches({ phase: "Healthy" }), "Succeeded").status).toBe("True");
    await this.expectServicesRestored();
  }

  async expectServicesRestored() {
    expect(traceOf(await this.ns.get(SERVICES, this.name))).toEqual(traceOf(this.service));
    expect(await this.ns.get(SERVICES, `${this.name}-canary`)).toBeUndefined();
  }
}
