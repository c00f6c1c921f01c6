import { mkdir, readFile, writeFile } from "node:fs/promises";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { CLONESETS } from "#api/cloneset/schema";
import { CRDS, controllerReference, LEASES, PODS, resource } from "#kube/resource";
import { microTime } from "#runtime/leader/election";
import { eventually, uids } from "../support/cluster.ts";
import { cloneSet, converged, editSet, running } from "../support/kinds/cloneset.ts";
import { hammer, managerLease, throughEveryWebhook } from "../support/operations.ts";
import { run, succeeds, trimtab } from "../support/run.ts";
import { helm, layout, VALUES } from "./support/helm.ts";
import { incarnations, managers, nodesTest as test } from "./support/nodes.ts";

const OLD_CLONESETS = { ...CLONESETS, version: "v1alpha1" };
const UNSERVED = resource("apps.kruise.io/v1alpha1", "PersistentPodState", "persistentpodstates");
const LEASE = { namespace: "kruise-system", name: "kruise-manager" };
const doctor = () => trimtab(["doctor", `--kubeconfig=${layout.kubeconfig}`]);

/** Like OpenKruise's chart: CRDs and the namespace are ordinary resources, and there is only v1alpha1. */
async function standInChart() {
  const crds = parseAllDocuments(await succeeds(trimtab(["manifests", "--crds"]))).map((each) => each.toJS());
  const { metadata, spec, ...crd } = crds.find((each) => each.spec.names.kind === "CloneSet");
  const versions = spec.versions
    .filter(({ name }) => name === "v1alpha1")
    .map((version) => ({ ...version, storage: true }));
  const anything = { name: "v1alpha1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } };
  const labels = { "control-plane": "controller-manager" };
  const container = {
    name: "manager",
    image: "web:v1",
    env: [{ name: "OLD", value: "1" }],
    args: ["--feature-gates=ResourceDistributionGate=true"],
    command: ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"],
  };
  const own = (name) => ({ name, namespace: "kruise-system" });
  const objects = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: "kruise-system" } },
    { ...crd, metadata: { name: metadata.name }, spec: { ...spec, versions, conversion: undefined } },
    {
      ...crd,
      metadata: { name: `${UNSERVED.plural}.${UNSERVED.group}` },
      spec: {
        group: UNSERVED.group,
        scope: "Namespaced",
        names: { kind: UNSERVED.kind, plural: UNSERVED.plural },
        versions: [anything],
      },
    },
    { apiVersion: "v1", kind: "Secret", metadata: own("kruise-webhook-certs") },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: own("kruise-webhook-service"),
      spec: { selector: labels, ports: [{ port: 443, targetPort: 9876 }] },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: own("kruise-controller-manager"),
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    },
  ];
  const dir = layout.state("stand-in");
  await mkdir(`${dir}/templates`, { recursive: true });
  await writeFile(`${dir}/Chart.yaml`, "apiVersion: v2\nname: kruise\nversion: 1.6.0\n");
  await writeFile(`${dir}/templates/all.yaml`, objects.map((object) => JSON.stringify(object)).join("\n---\n"));
  return dir;
}

/** Runs the manual's commands, with this cluster's release name and image. */
async function followManual() {
  const manual = await readFile("docs/take-over.md", "utf8");
  const steps = [...manual.matchAll(/```sh\n(.*?)```/gs)]
    .map(([, block]) => block)
    .filter((block) => !block.includes("doctor"));
  expect(steps.length).toBeGreaterThan(1);
  const script = steps
    .join("")
    .replaceAll("helm upgrade kruise", "helm upgrade trimtab")
    .replaceAll("-f values.yaml", VALUES.join(" "));
  await succeeds(run("bash", ["-ec", script], { env: { KUBECONFIG: layout.kubeconfig, HOME: layout.state("helm") } }));
}

test("following the manual takes over a Helm release, and no CRD, object or pod disappears", async ({ ns }) => {
  await running(ns, { replicas: 2 });
  const { spec } = await ns.get(OLD_CLONESETS, "web");
  await ns.kubectl(["delete", "clonesets", "web", "--cascade=orphan"]);
  await ns.kubectl(["delete", "clonesets", "--all", "--all-namespaces"]);
  await succeeds(helm("uninstall", "trimtab", "--wait"));
  await ns.kubectl(["delete", "crd/clonesets.apps.kruise.io", "namespace/kruise-system"]);

  await succeeds(helm("install", "trimtab", await standInChart(), "--wait"));
  const [old] = await managers(ns, 1);
  const set = await ns.create(OLD_CLONESETS, { ...cloneSet(), apiVersion: "apps.kruise.io/v1alpha1", spec });
  await ns.create(UNSERVED, { metadata: { name: "kept" } });
  const pods = await ns.pods();
  for (const { metadata } of pods)
    await ns.patch(PODS, metadata.name, { metadata: { ownerReferences: [controllerReference(OLD_CLONESETS, set)] } });
  const held = () => ({
    holderIdentity: `${old.metadata.name}_1`,
    leaseDurationSeconds: 15,
    renewTime: microTime(Date.now()),
  });
  await ns.client.create(LEASES, { metadata: LEASE, spec: held() });
  const holders = new Set();
  const stopLeading = hammer(async () => {
    if (!(await ns.client.get(PODS, old.metadata))) return;
    holders.add((await managerLease(ns)).spec.holderIdentity);
    await ns.client.patch(LEASES, LEASE, { spec: held() });
  });

  const crds = uids(await ns.client.list(CRDS));
  const before = await doctor();
  expect(before.code).toBe(2);
  for (const text of [
    "OpenKruise runs",
    `nothing would act on ${ns.name}/kept`,
    "ResourceDistributionGate",
    "Helm may delete",
  ])
    expect(before.stdout).toContain(text);
  await followManual();
  await stopLeading();

  expect([...holders]).toEqual([held().holderIdentity]);
  expect(uids(await ns.client.list(CRDS))).toEqual(crds);
  expect(await ns.get(UNSERVED, "kept")).toBeDefined();
  await eventually(() => throughEveryWebhook(ns));
  await editSet(ns, { replicas: 3 });
  expect(incarnations(await converged(ns))).toEqual(expect.arrayContaining(incarnations(pods)));
  expect((await ns.get(CLONESETS, "web")).metadata.uid).toBe(set.metadata.uid);
  await managers(ns);
  await eventually(async () =>
    expect(await doctor()).toMatchObject({ code: 0, stdout: expect.stringMatching(/^ok +agents +2 of 2/m) }),
  );
}, 600_000);
