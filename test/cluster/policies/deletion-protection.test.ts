import { expect } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { CLAIMS, CRDS, DEPLOYMENTS, NAMESPACES, PODS, REPLICA_SETS, resource, STATEFUL_SETS } from "#kube/resource";
import { clusterTest, eventually } from "../../support/cluster.ts";
import { cloneSet } from "../../support/kinds/cloneset.ts";
import { barePod, budget, deployment, readyPods, target, tryDelete } from "../../support/kinds/protection.ts";
import { ROOT, trimtab } from "../../support/run.ts";
import { ask } from "../../support/why.ts";

const test = clusterTest.concurrent;
const KEY = "policy.kruise.io/delete-protection";
const CASCADING = { [KEY]: "Cascading" };
const ARTICLE = { "policy.kruise.io/disable-cascading-deletion": "true" };

async function expectRefusal(ns, of, object, why, query) {
  const { code, body } = await tryDelete(ns, object, of, query);
  expect([code, body.message]).toEqual([
    403,
    expect.stringMatching(new RegExp(`forbidden by ResourcesProtectionDeletion.*${why}`)),
  ]);
}

test.for([
  [DEPLOYMENTS, ARTICLE],
  [REPLICA_SETS, CASCADING],
  [STATEFUL_SETS, { ...ARTICLE, ...CASCADING }],
  [CLONESETS, { ...ARTICLE, [KEY]: "always" }],
])(
  "workload %# cannot be deleted while it has replicas, even as an orphaning dry run",
  async ([of, labels], { ns }) => {
    const draft = of === CLONESETS ? cloneSet({ replicas: 2 }) : { spec: deployment().spec };
    const workload = await ns.create(of, { ...draft, metadata: { name: "web", labels } });
    await expectRefusal(ns, of, workload, "it has 2 replicas", { propagationPolicy: "Orphan", dryRun: "All" });
    // Kubernetes 1.17 refuses an edit until the first status has been written.
    await eventually(async () => expect((await ns.get(of, "web")).status.observedGeneration).toBe(1));
    await ns.patch(of, "web", { spec: { replicas: 0 } });
    await eventually(async () => expect((await tryDelete(ns, workload, of)).code).toBe(200));
  },
);

test("the example's Deployment stays protected at 0 replicas while it has an active pod, and its Service always", async ({
  ns,
}) => {
  await ns.kubectl(["apply", "-f", `${ROOT}examples/deletion-protection.yaml`]);
  await readyPods(ns, 2);
  await ns.kubectl(["scale", "deployment", "web", "--replicas=0"]);
  await eventually(async () => expect(await ns.list(PODS)).toEqual([]));
  const web = await ns.get(DEPLOYMENTS, "web");
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "Deployment", name: "web", uid: web.metadata.uid, controller: true },
  ];
  const straggler = await ns.create(PODS, { ...barePod(), metadata: { name: "straggler", ownerReferences } });
  await expectRefusal(ns, DEPLOYMENTS, web, "it still has 1 active pod");
  await tryDelete(ns, straggler);
  expect((await tryDelete(ns, web, DEPLOYMENTS)).code).toBe(200);

  expect((await ns.tryKubectl(["delete", "service", "web"])).stderr).toContain(`${KEY}=Always`);
  await ns.kubectl(["label", "service", "web", `${KEY}=Cascading`, "--overwrite"]);
  await ns.kubectl(["delete", "service", "web"]);
  const INGRESSES = resource(`networking.k8s.io/${ns.server.minor < 19 ? "v1beta1" : "v1"}`, "Ingress", "ingresses");
  const spec = { rules: [{ host: "example.com" }] };
  await expectRefusal(
    ns,
    INGRESSES,
    await ns.create(INGRESSES, { metadata: { name: "web", labels: { [KEY]: "Always", ...ARTICLE } }, spec }),
    "Always",
  );
});

test("a namespace is protected by an active pod, and by a bound claim", async ({ ns }) => {
  const namespace = await ns.client.patch(NAMESPACES, { name: ns.name }, { metadata: { labels: ARTICLE } });
  const claim = await ns.create(CLAIMS, {
    metadata: { name: "data" },
    spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
  });
  const pod = await ns.create(
    PODS,
    barePod("web", { app: "web" }, { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] }),
  );
  await expectRefusal(ns, NAMESPACES, namespace, "it has 1 active pod");
  await readyPods(ns, 1);
  await tryDelete(ns, pod);
  await expectRefusal(ns, NAMESPACES, namespace, "it has 1 bound PersistentVolumeClaim");
  await tryDelete(ns, claim, CLAIMS);
  expect((await tryDelete(ns, namespace, NAMESPACES)).code).toBe(200);
  const metrics = await (await fetch(`http://127.0.0.1:${(await ns.layout.ports()).metrics}/metrics`)).text();
  // Older servers ask twice before they pass a refusal on.
  expect(metrics).toMatch(new RegExp(`^namespace_deletion_protection{name="${ns.name}",username="admin"} [24]$`, "m"));
});

test("a CRD is protected by an instance in any namespace", async ({ ns }) => {
  const group = `${ns.name}.example.com`;
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  const spec = { group, scope: "Namespaced", names: { kind: "Widget", plural: "widgets" }, versions };
  const crd = await ns.client.create(CRDS, { metadata: { name: `widgets.${group}`, labels: CASCADING }, spec });
  const WIDGETS = resource(`${group}/v1`, "Widget", "widgets");
  const widget = await eventually(() =>
    ns.create(WIDGETS, { apiVersion: `${group}/v1`, kind: "Widget", metadata: { name: "one" } }),
  );
  await expectRefusal(ns, CRDS, crd, "it has 1 instance");
  await tryDelete(ns, widget, WIDGETS);
  expect((await tryDelete(ns, crd, CRDS)).code).toBe(200);
});

test("a setting or reference that is nearly right gets the same warning from the cluster, check and why", async ({
  ns,
}) => {
  const labels = { [KEY]: "always" };
  const annotations = { "policy.kruise.io/generate-pub": "True" };
  const objects = [
    [deployment({ replicas: 0, labels, annotations }), 'did you mean "Always"?'],
    [{ ...cloneSet({ replicas: 0 }), metadata: { name: "set", annotations } }, 'did you mean "true"?'],
    [budget({ ...target("Deployment", "apps/v1", "wbe"), maxUnavailable: 1 }), 'did you mean "web"?'],
  ];
  const input = objects.map(([object]) => JSON.stringify(object)).join("\n");
  const check = (...flags) => trimtab(["check", "-f", "-", ...flags], { input });
  const [lenient, strict] = await Promise.all([check(), check("--strict")]);
  expect([lenient.code, strict.code]).toEqual([0, 2]);
  for (const [object, hint] of objects) {
    const { code, stderr } = await ns.tryKubectl(["create", "-f", "-"], object);
    // Warnings came with Kubernetes 1.19.
    expect([code, stderr]).toEqual([0, expect.stringContaining(ns.server.minor < 19 ? "" : hint)]);
    expect(strict.stdout).toContain(hint);
  }
  const said = await ns.event("IneffectiveSetting", 'did you mean "Always"?');
  expect(strict.stdout).toContain(said);
  expect((await ask(ns, DEPLOYMENTS)).warnings).toContain(said);
});
