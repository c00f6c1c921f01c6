import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { DEPLOYMENTS, PODS, pathOf } from "#kube/resource";
import { eventually, isReady } from "../cluster.ts";

/** Its pods become ready only through `open`. */
export const HELD = { readinessGates: [{ conditionType: "example.com/open" }] };

export function deployment({ name = "web", labels, annotations, pod = {}, image = "web:v1", ...spec } = {}) {
  const template = { metadata: { labels: { app: name } }, spec: { containers: [{ name: "app", image }], ...pod } };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, labels, annotations },
    spec: { replicas: 2, selector: { matchLabels: { app: name } }, template, ...spec },
  };
}

export function barePod(name, labels, spec = {}) {
  return { metadata: { name, labels }, spec: { containers: [{ name: "app", image: "web:v1" }], ...spec } };
}

export function budget(spec, name = "web", metadata = {}) {
  return {
    apiVersion: "policy.kruise.io/v1beta1",
    kind: "PodUnavailableBudget",
    metadata: { name, ...metadata },
    spec,
  };
}

export const target = (kind = "Deployment", apiVersion = "apps/v1", name = "web") => ({
  targetRef: { apiVersion, kind, name },
});

export function open(ns, pod) {
  const status = { conditions: [{ type: HELD.readinessGates[0].conditionType, status: "True" }] };
  return ns.patch(PODS, pod.metadata.name, { status }, { type: "strategic", subresource: "status" });
}

/** Waits for exactly this many pods, all ready. Held ones are opened. */
export function readyPods(ns, count, selector = "app=web") {
  return eventually(async () => {
    const pods = await ns.pods(selector);
    await Promise.all(pods.filter((pod) => pod.spec.readinessGates && !isReady(pod)).map((pod) => open(ns, pod)));
    expect([pods.length, pods.filter(isReady).length]).toEqual([count, count]);
    return pods;
  });
}

export async function deployed(ns, options = {}) {
  const { spec } = await ns.create(DEPLOYMENTS, deployment(options));
  return readyPods(ns, spec.replicas, `app=${options.name ?? "web"}`);
}

export function budgetReaches(ns, expected, name = "web", resource = BUDGETS) {
  return eventually(async () => {
    const found = await ns.get(resource, name);
    expect(found?.status).toMatchObject({ observedGeneration: found?.metadata.generation, ...expected });
    return found;
  });
}

/** These resolve with `{ code, body }`, whatever the answer, and never retry. */
export const tryDelete = (ns, { metadata }, resource = PODS, query = {}) =>
  ns.http.send({ method: "DELETE", path: pathOf(resource, metadata), query });

export function tryEvict(ns, { metadata: { name, namespace } }, deleteOptions) {
  const body = {
    apiVersion: `policy/${ns.server.minor < 22 ? "v1beta1" : "v1"}`,
    kind: "Eviction",
    metadata: { name, namespace },
    deleteOptions,
  };
  return ns.http.send({ method: "POST", path: pathOf(PODS, { name, namespace }, "eviction"), body });
}

/** Resolves with the server's whole answer, warnings included. */
export function dryRun(ns, resource, body, namespace = ns.name) {
  return ns.http.send({ method: "POST", path: pathOf(resource, { namespace }), query: { dryRun: "All" }, body });
}
