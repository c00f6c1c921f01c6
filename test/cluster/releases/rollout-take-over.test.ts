/** Routed releases that change hands: from Kruise Rollouts to the manager, and from the manager to a command. */
import { describe, expect, onTestFinished } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { BATCH_RELEASES } from "#api/rollout/batch-release";
import { ROLLOUTS } from "#api/rollout/schema";
import { TRAFFIC_ROUTINGS } from "#api/rollout/traffic-routing";
import { planDigest } from "#features/rollout/machine/snapshot";
import { DEPLOYMENTS, INGRESSES, SERVICES } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { releasesNotInheritable } from "#manager/migration/kruise-rollouts";
import { stop } from "#sandbox/processes";
import { eventually, host, Namespace, names, ownSandboxTest, uids } from "../../support/cluster.ts";
import { KruiseRelease } from "../../support/kinds/kruise-release.ts";
import { active } from "../../support/kinds/release.ts";
import { workloadOf } from "../../support/kinds/release-workloads.ts";
import {
  cli,
  deploy,
  markersOn,
  outcome,
  pausedAt,
  podsAre,
  rollout,
  rolloutReaches,
} from "../../support/kinds/rollout.ts";
import {
  AUTOSCALERS,
  ingressSpec,
  installCrd,
  RoutedRelease,
  refTo,
  ruleFor,
  serviceSpec,
  skipWithoutRouting,
  sync,
  traceOf,
  weightsAre,
} from "../../support/kinds/routed-release.ts";
import { HTTP_ROUTES, ROUTE_CRDS } from "../../support/kinds/routes.ts";
import { originalManager, restartManager } from "../../support/manager.ts";
import { succeeds, trimtab } from "../../support/run.ts";

const test = ownSandboxTest([]).extend({
  routable: [
    ({ ns, skip }, use) => {
      skipWithoutRouting({ ns, skip });
      return use();
    },
    { auto: true },
  ],
});
const GATEWAY = { gateway: { httpRouteName: "web" } };
const SHARES = [
  { replicas: 1, traffic: "20%" },
  { replicas: 2, traffic: "50%" },
];
const SWITCH = ["0%", "50%"].map((traffic) => ({ replicas: "100%", traffic }));

async function installRoutes(ns) {
  for (const crd of ROUTE_CRDS) if (/^(HTTPRoute|VirtualService)$/.test(crd.spec.names.kind)) await installCrd(ns, crd);
}

async function another({ layout }) {
  const ns = await Namespace.create(layout);
  onTestFinished(() => ns.close());
  return ns;
}

const distinct = (values) => [...new Set(values)];
const selectorsIn = (states, name) =>
  distinct(states.map((all) => JSON.stringify(all.find(({ metadata }) => metadata.name === name)?.spec.selector)));

/** A release that waits at its first step, and what its route was before. */
async function routed(within, { grace = 0, ...options }) {
  const ns = await another(within);
  const route = await sync(ns, HTTP_ROUTES, "web", { rules: [ruleFor("web")] });
  const autoscaler = { scaleTargetRef: refTo(DEPLOYMENTS, "web"), maxReplicas: 10 };
  if (options.strategy) await sync(ns, AUTOSCALERS, "web", autoscaler);
  if (options.trafficRoutingRef) {
    await sync(ns, INGRESSES, "web", ingressSpec("web"));
    const objectRef = [{ service: "web", gracePeriodSeconds: 0, ingress: { name: "web", classType: "mse" } }];
    await sync(ns, TRAFFIC_ROUTINGS, "shared", { objectRef, strategy: { weight: 20 } });
  }
  const routing = options.trafficRoutingRef ? undefined : { ...GATEWAY, gracePeriodSeconds: grace };
  const release = await RoutedRelease.start(ns, { routing, steps: [{ traffic: "50%" }], ...options });
  await release.deploy();
  await release.pausedAt(1);
  if (!routing) await eventually(async () => expect(await ns.list(INGRESSES)).toHaveLength(2));
  return Object.assign(release, { route });
}

async function routedCloneSet(within) {
  const ns = await another(within);
  const route = await sync(ns, HTTP_ROUTES, "web", { rules: [ruleFor("web")] });
  const service = await sync(ns, SERVICES, "web", serviceSpec("web"));
  await ns.create(CLONESETS, workloadOf("CloneSet", { replicas: 2 }));
  const trafficRoutings = [{ service: "web", gracePeriodSeconds: 0, ...GATEWAY }];
  await ns.create(ROLLOUTS, rollout([{ replicas: 1, traffic: "50%" }], CLONESETS, { trafficRoutings }));
  await rolloutReaches(ns, { phase: "Healthy" });
  await podsAre(ns, { v1: 2 });
  await deploy(ns, "v2", CLONESETS);
  await pausedAt(ns, 1);
  return Object.assign(new RoutedRelease(ns, "web"), { route, service });
}

async function expectNothingLeft(release) {
  const { ns } = release;
  await release.expectServicesRestored();
  expect(traceOf(await ns.get(HTTP_ROUTES, "web"))).toEqual(traceOf(release.route));
  expect(
    names([...(await ns.list(DEPLOYMENTS)), ...(await ns.list(INGRESSES))]).filter((name) => name !== "web"),
  ).toEqual([]);
  for (const each of await ns.list(AUTOSCALERS))
    expect([each.spec.scaleTargetRef.name, markersOn(each)]).toEqual(["web", []]);
  for (const { metadata } of await ns.list(TRAFFIC_ROUTINGS))
    expect(String(metadata.finalizers)).not.toContain("progressing");
}

const everyStyle = (ns) =>
  Promise.all([
    routed(ns, { enableExtraWorkloadForCanary: true, grace: 1 }),
    routed(ns, { strategy: "blueGreen" }),
    routed(ns, { trafficRoutingRef: "shared", enableExtraWorkloadForCanary: true }),
    routedCloneSet(ns),
  ]);

// The last one leaves the sandbox unfit for another.
describe("in this order", { shuffle: false }, () => {
  test("a release that Kruise Rollouts began goes on from its step, with no pod moved and no route flapped", async ({
    ns,
  }) => {
    await installRoutes(ns);
    const cases = [
      { kind: "Deployment", style: "Partition", router: "HTTPRoute", steps: SHARES, step: 1, pods: 1 },
      { kind: "CloneSet", style: "Partition", router: "Ingress", steps: SHARES, step: 1, pods: 1, approved: true },
      { kind: "Deployment", style: "Canary", router: "VirtualService", steps: SHARES, step: 2, pods: 2, back: true },
      { kind: "Deployment", style: "Canary", router: "HTTPRoute", steps: SHARES, step: 1, pods: 1, stalled: true },
      { kind: "Deployment", style: "BlueGreen", router: "HTTPRoute", steps: SWITCH, step: 2, pods: 4 },
      { kind: "CloneSet", style: "BlueGreen", router: "Ingress", steps: SWITCH, step: 2, pods: 4, back: true },
    ];
    const releases = await Promise.all(cases.map(async (each) => KruiseRelease.prepare(await another(ns), each)));
    await restartManager(ns, ["--admission-only"]);
    await Promise.all(
      releases.map(async (release) => {
        const { approved, stalled, router } = release;
        // An earlier version of Trimtab has put its own digest in the annotation.
        const hashOf = stalled ? ({ spec }) => planDigest(spec.strategy.canary) : undefined;
        await release.describe({ state: approved ? "StepReady" : undefined, hashOf });
        const [pods, services, routes] = await Promise.all(
          [undefined, SERVICES, router.resource].map((of) => release.ns.record(of)),
        );
        release.seen = { pods, services, routes };
      }),
    );
    const migration = { client: ns.client, clock: host.clock, signal: ns.lifetime.signal, features: FEATURES };
    expect(await releasesNotInheritable(migration)).toEqual([]);
    const [first] = releases;
    const atTask = (finalisingStep) =>
      first.ns.patch(ROLLOUTS, "web", { status: { canaryStatus: { finalisingStep } } }, { subresource: "status" });
    await atTask("RemoveCanaryService");
    expect(await releasesNotInheritable(migration)).toEqual([
      expect.stringContaining(`${first.ns.name}/web is cleaning up`),
    ]);
    await atTask("");
    await restartManager(ns);

    await Promise.all(
      releases.map(async (release) => {
        const { ns, resource, router, seen, step, steps, approved, stalled, back, weight } = release;
        const shares = async () => distinct((await seen.routes()).map(router.share));
        if (approved) await pausedAt(ns, step + 1);
        else {
          await eventually(async () => {
            const [{ status }, batch] = [await pausedAt(ns, step), await ns.get(BATCH_RELEASES, "web")];
            expect(status.message).toContain(stalled ? "an earlier version" : "waits for approval");
            expect([stalled || status.traffic.settled, batch.metadata.annotations]).toEqual([
              expect.anything(),
              expect.anything(),
            ]);
            expect(batch.status).toMatchObject({
              observedGeneration: batch.metadata.generation,
              canaryStatus: { batchState: "Ready" },
            });
          });
          expect(distinct((await seen.pods()).map((pods) => uids(active(pods)).join()))).toHaveLength(1);
          if (stalled) expect([(await seen.routes()).length, (await seen.services()).length]).toEqual([1, 1]);
        }
        expect(await shares()).toEqual(approved ? [20, 50] : [weight]);
        for (const name of ["web", "web-canary"]) expect(selectorsIn(await seen.services(), name)).toHaveLength(1);

        if (back) await succeeds(cli(ns, "undo", "web"));
        for (let index = approved ? step + 1 : step; !back && index <= steps.length; index++) {
          await pausedAt(ns, index);
          expect(await shares()).not.toContain(0);
          await succeeds(cli(ns, "approve", "web"));
        }
        expect(await outcome(ns, resource)).toBe(!back);
        const pods = await podsAre(ns, { [back ? "v1" : "v2"]: 4 });
        if (back) expect(uids((await seen.pods())[0])).toEqual(expect.arrayContaining(uids(pods)));
        const routes = await ns.list(router.resource);
        expect(routes.map((route) => [route.spec, markersOn(route)])).toEqual([[release.route.spec, []]]);
        expect((await ns.list(SERVICES)).map((each) => [each.spec.selector, markersOn(each)])).toEqual([
          [{ app: "web" }, []],
        ]);
        expect(names(await ns.list(DEPLOYMENTS))).toEqual(resource === DEPLOYMENTS ? ["web"] : []);
        expect({ ...(await ns.get(resource, "web")).spec, template: 0 }).toEqual({ ...release.written, template: 0 });
        for (const { spec } of await ns.list(AUTOSCALERS)) expect(spec.scaleTargetRef.name).toBe("web");
      }),
    );
  });

  test("with the manager down, repair takes the routing down in order, and the manager brings none of it back", async ({
    ns,
  }) => {
    await installRoutes(ns);
    const [[canary, blueGreen, shared, cloneSet], partition] = await Promise.all([everyStyle(ns), routed(ns, {})]);
    originalManager(ns);
    await stop(ns.layout, "manager", 10_000);
    const [said, , undone] = await Promise.all([
      succeeds(cli(canary.ns, "repair", "web")),
      succeeds(cli(shared.ns, "repair", "rollout/web")),
      succeeds(cli(partition.ns, "repair", "deployment/web", "--undo")),
      succeeds(cli(blueGreen.ns, "repair", "web", "--undo")),
      succeeds(cli(cloneSet.ns, "repair", "rollout/web")),
    ]);
    expect(said).toMatch(
      /unpinned Service web.*restored HTTPRoute web.*deleted Service web-canary.*deleted canary Deployment.*own settings back/s,
    );
    expect(undone).toMatch(
      /restored HTTPRoute web.*own settings back.*unpinned Service web.*deleted Service web-canary/s,
    );
    const deployments = [canary, shared, partition, blueGreen];
    for (const release of [...deployments, cloneSet]) await expectNothingLeft(release);
    await Promise.all(deployments.map((release, i) => podsAre(release.ns, { [i < 2 ? "v2" : "v1"]: 2 })));

    const carriers = ({ ns }) => Promise.all([SERVICES, HTTP_ROUTES, INGRESSES].map((of) => ns.record(of)));
    const records = (await Promise.all(deployments.map(carriers))).flat();
    await restartManager(ns);
    for (const release of deployments) expect(await outcome(release.ns)).toBe(false);
    for (const record of records) expect(await record()).toHaveLength(1);
    await weightsAre(cloneSet.ns, "web", ["web=50 web-canary=50"]);
    await cloneSet.finish(1);
  });

  test("uninstall refuses a routed release, and with --force leaves none of its routing", async ({ ns }) => {
    await installRoutes(ns);
    const releases = await everyStyle(ns);
    const command = ["uninstall", `--kubeconfig=${ns.layout.kubeconfig}`];
    expect((await trimtab(command)).stderr).toContain("runs the new pods of a release");
    await succeeds(trimtab([...command, "--force"]));
    for (const release of releases) await expectNothingLeft(release);
  });
});
