/** One cluster goes to a stand-in for OpenKruise and back, with each Helm, while pods are created and deleted. */
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { expect, vi } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { POD_STATES } from "#api/persistent-pod-state/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { CRDS, DEPLOYMENTS, MUTATING_WEBHOOKS, PODS, REVISIONS, SECRETS } from "#kube/resource";
import { condition, eventually, isReady, names, uids } from "../support/cluster.ts";
import { converged, editSet } from "../support/kinds/cloneset.ts";
import { OLD_CLONESETS, writeAsOpenKruise } from "../support/kinds/openkruise.ts";
import { hammer, managerLease, servedVersions, throughEveryWebhook } from "../support/operations.ts";
import { run, start, succeeds, TRIMTAB } from "../support/run.ts";
import { layout, RELEASED } from "./support/helm.ts";
import { incarnations, managers, nodesTest as test } from "./support/nodes.ts";
import { KRUISE_ROLLOUTS, OPENKRUISE, standInChart } from "./support/stand-in.ts";

const OLD_STATES = { ...POD_STATES, version: "v1alpha1" };
const POD_STATE = {
  targetRef: { apiVersion: "apps/v1", kind: "StatefulSet", name: "kept" },
  requiredPersistentTopology: { nodeTopologyKeys: ["kubernetes.io/hostname"] },
};
const MANAGER = { namespace: "kruise-system", name: "kruise-controller-manager" };
const TAKE_OVER = ["take-over", "--chart", ...RELEASED, "--values=chart/values-sandbox.yaml"];
const HAND_BACK = ["hand-back", "--to=1.6.2"];

function emptyUnited() {
  const [metadata, selector] = [{ labels: { app: "zones" } }, { matchLabels: { app: "zones" } }];
  const template = { metadata, spec: { containers: [{ name: "app", image: "web:v1" }] } };
  const updateStrategy = { rollingUpdate: { podUpdatePolicy: "InPlaceIfPossible", paused: true } };
  const cloneSetTemplate = { metadata, spec: { selector, template, updateStrategy } };
  return {
    metadata: { name: "zones" },
    spec: { replicas: 0, selector, template: { cloneSetTemplate }, topology: { subsets: [{ name: "a" }] } },
  };
}

function startingAtFive() {
  const { selector, template } = emptyUnited().spec.template.cloneSetTemplate.spec;
  return { metadata: { name: "db" }, spec: { replicas: 0, ordinals: { start: 5 }, selector, template } };
}

function withHelm(PATH) {
  const env = { KUBECONFIG: layout.kubeconfig, HOME: layout.state("helm"), PATH };
  const begin = (args) => start(process.execPath, [TRIMTAB, ...args], { env });
  return {
    begin,
    trimtab: (args) => begin(args).ended,
    shell: (line) => succeeds(run("bash", ["-ec", line], { env })),
  };
}

const helm3 = withHelm(`${dirname(process.env.TEST_HELM_3)}:${process.env.PATH}`);
const helm4 = withHelm(process.env.PATH);

/** One whose dry runs work, and whose upgrades fail before they begin, as when a registry goes down in between. */
async function failingHelm() {
  const dir = layout.state("failing-helm");
  await mkdir(dir);
  const script = `#!/bin/sh\ncase "$*" in upgrade*--dry-run*) ;; upgrade*) exit 1 ;; esac\nexec ${process.env.TEST_HELM_3} "$@"\n`;
  await writeFile(`${dir}/helm`, script, { mode: 0o755 });
  return withHelm(`${dir}:${process.env.PATH}`);
}

/** Runs `work` under a stream of creations and deletions. None may get past its policy, and no guarded pod may restart. */
async function underLoad(ns, work) {
  const [before, revisions] = [await ns.pods("app=web"), names(await ns.list(REVISIONS, "app=web"))];
  const seen = { injected: 0, refused: 0, wrong: [] };
  const spec = { nodeSelector: { none: "such" }, containers: [{ name: "app", image: "web:v1" }] };
  const stop = hammer(async () => {
    const pod = await ns.create(PODS, { metadata: { generateName: "stream-", labels: { log: "yes" } }, spec });
    const containers = pod.spec.containers.map(({ name }) => name).join();
    if (containers === "log,app") seen.injected++;
    else seen.wrong.push(`a pod was created with ${containers}`);
    await ns.client.delete(PODS, pod);
    await ns.client.delete(PODS, before[0]).then(
      () => seen.wrong.push("a pod was deleted past its budget"),
      (error) => (/budget/i.test(error.message) ? seen.refused++ : Promise.reject(error)),
    );
  }, 100);
  const { failures } = await work().then(stop, (error) => stop().then(() => Promise.reject(error)));
  console.log(
    `${seen.injected} pods injected, ${seen.refused} deletions refused, ${failures.length} requests failed`,
    failures,
  );
  expect(seen.wrong).toEqual([]);
  expect(Math.min(seen.injected, seen.refused)).toBeGreaterThan(0);
  // A manager that is stopping may drop a request, which then fails closed. A certificate is never in doubt.
  expect(failures.filter((message) => /x509|tls/i.test(message))).toEqual([]);
  expect(incarnations(await ns.pods("app=web"))).toEqual(incarnations(before));
  expect(names(await ns.list(REVISIONS, "app=web"))).toEqual(revisions);
}

/** All that a take-over changes, without what only counts. */
async function installation(ns) {
  const kinds = "crd,mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings";
  const json = await ns.kubectl([
    "get",
    `${kinds},deployments,services,serviceaccounts,roles,pods`,
    "-n",
    "kruise-system",
    "-o",
    "json",
  ]);
  return JSON.parse(json).items.map(({ metadata: { uid, annotations }, spec, webhooks }) => ({
    uid,
    annotations,
    spec,
    webhooks,
  }));
}

const hooksAndVersions = async (ns) =>
  (await installation(ns)).flatMap(({ spec, webhooks }) => webhooks ?? (spec?.conversion ? spec : []));

async function kruiseRollouts(ns) {
  const { spec } = await ns.client.get(DEPLOYMENTS, {
    namespace: "kruise-rollout",
    name: "kruise-rollout-controller-manager",
  });
  const { webhooks = [] } = await ns.client.get(MUTATING_WEBHOOKS, {
    name: "kruise-rollout-mutating-webhook-configuration",
  });
  return { replicas: spec.replicas, entries: webhooks.length };
}

async function trimtabRuns(ns) {
  await managers(ns);
  await throughEveryWebhook(ns);
  expect(await kruiseRollouts(ns)).toEqual({ replicas: 0, entries: 0 });
  expect(await ns.kubectl(["get", "clusterroles,mutatingwebhookconfigurations", "-o", "name"])).not.toContain("bridge");
  const { webhooks } = await ns.client.get(MUTATING_WEBHOOKS, { name: "kruise-mutating-webhook-configuration" });
  expect(webhooks.map(({ name }) => name)).not.toContain("mpod.kb.io");
  await eventually(async () =>
    expect((await ns.get(CLONESETS, "web")).status.updatedAvailableReplicas).toBeGreaterThan(1),
  );
  await eventually(async () => expect((await ns.client.get(SIDECARSETS, { name: ns.name })).status).toBeDefined());
}

/** Hands back, and runs the command that it prints. */
async function goBack(ns, { trimtab, shell }, ...flags) {
  const [rollback] = /helm rollback .*/.exec(await succeeds(trimtab([...HAND_BACK, ...flags])));
  await shell(rollback);
  await managers(ns, 1);
  await eventually(async () => expect((await managerLease(ns)).spec.holderIdentity).toMatch(/_1$/));
  expect(await servedVersions(ns)).toEqual(["v1alpha1"]);
  expect((await ns.get(OLD_CLONESETS, "web")).spec.updateStrategy).toMatchObject({
    type: "InPlaceIfPossible",
    partition: 0,
  });
  expect(condition(await ns.get(OLD_CLONESETS, "web"), "Ready")).toBeUndefined();
  expect(await kruiseRollouts(ns)).toEqual({ replicas: 1, entries: 1 });
}

/** Other files' namespaces go in the background. Even with --force, hand-back refuses while one has a held workload. */
const earlierReleasesGone = (ns) =>
  eventually(async () => {
    const left = await ns.kubectl(["get", "rollouts,deployments,clonesets", "-A", "--no-headers"]);
    expect(left).not.toMatch(/^test-/m);
  });

/** As when the machine that runs it dies. */
async function killAt(running, isDue) {
  const { child, output } = running;
  // Its checks and its trial manager come first, and take minutes on a busy machine.
  const isOver = async () => expect(child.exitCode !== null || (await isDue())).toBe(true);
  await vi.waitFor(isOver, { timeout: 600_000, interval: 50 });
  expect(child.exitCode, `it ended before it was to be killed: ${output.stdout}${output.stderr}`).toBe(null);
  const { pid } = child;
  const helm = (await run("pgrep", ["-P", String(pid)])).stdout.split("\n").filter(Boolean);
  for (const id of [pid, ...helm]) process.kill(Number(id), "SIGKILL");
  expect((await running.ended).code).toBe(null);
}

test("a cluster is handed back and taken over, with Helm 3 and Helm 4, and no pod goes unguarded", async ({ ns }) => {
  await earlierReleasesGone(ns);
  // A fresh install, after uninstalling. Other files' objects may still be going away.
  await succeeds(helm4.trimtab([...HAND_BACK, "--force"]));
  await helm4.shell("helm uninstall trimtab --wait");
  await helm3.shell(
    `helm install trimtab ${await standInChart(ns, OPENKRUISE)} --take-ownership --wait --set daemon.port=10231`,
  );
  await helm3.shell(`helm install kruise-rollout ${await standInChart(ns, KRUISE_ROLLOUTS)} --take-ownership --wait`);
  await eventually(() =>
    ns.create(OLD_STATES, { metadata: { name: "kept" }, spec: { ...POD_STATE, unheardOf: true } }),
  );
  await writeAsOpenKruise(ns);
  await eventually(async () => expect((await ns.pods()).map(isReady)).toEqual([true, true]));
  const crds = uids(await ns.client.list(CRDS));

  await underLoad(ns, async () => {
    const before = await installation(ns);
    const refused = await helm3.trimtab(TAKE_OVER);
    expect(refused).toMatchObject({ code: 2, stdout: expect.stringContaining("spec.unheardOf is not served") });
    await ns.patch(OLD_STATES, "kept", { spec: { unheardOf: null } });
    const listed = await succeeds(helm3.trimtab([...TAKE_OVER, "--dry-run"]));
    for (const text of ["Stop Kruise Rollouts' manager", "deletes ConfigMap kruise-system/kruise-only"])
      expect(listed).toContain(text);
    const invalid = await helm3.trimtab([...TAKE_OVER, "--set=daemon.resources.limits.memory=1Mi"]);
    expect(invalid).toMatchObject({ code: 2, stdout: expect.stringContaining('"kruise-daemon" is invalid') });
    for (const [value, reason] of [
      ["manager.image.tag=mistyped", /ErrImagePull|ImagePullBackOff/],
      ["manager.extraArgs={--no-such-flag}", /unknown option '--no-such-flag'/],
      ["featureGates=PodWebhook=false", /Trimtab injects nothing, but the old manager injects test-/],
    ]) {
      const failed = await helm3.trimtab([...TAKE_OVER, `--set=${value}`]);
      expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(reason) });
    }
    expect(await installation(ns)).toEqual(before);
  });

  await underLoad(ns, async () => {
    const before = await hooksAndVersions(ns);
    await killAt(helm3.begin(TAKE_OVER), async () => (await ns.client.get(DEPLOYMENTS, MANAGER)).spec.replicas === 0);
    const failed = await (await failingHelm()).trimtab(TAKE_OVER);
    expect(failed).toMatchObject({ code: 1, stdout: expect.stringContaining("The old manager is serving") });
    expect(await hooksAndVersions(ns)).toEqual(before);
    await managers(ns, 1);
    expect(await kruiseRollouts(ns)).toEqual({ replicas: 1, entries: 1 });
    await succeeds(helm3.trimtab(TAKE_OVER));
    await trimtabRuns(ns);
  });
  await eventually(async () => expect((await ns.get(POD_STATES, "kept")).status).toEqual({ observedGeneration: 2 }));
  expect(await helm3.shell("helm get values trimtab")).toContain("port: 10231");
  expect(await succeeds(helm3.trimtab(TAKE_OVER))).toContain("already runs");

  await ns.create(UNITED_DEPLOYMENTS, emptyUnited());
  await ns.kubectl(["patch", "pub", "web", "--type=merge", '-p={"spec":{"minAvailable":3}}']);
  await editSet(ns, { progressDeadlineSeconds: 700 });
  const loss = `would not honour spec.progressDeadlineSeconds of CloneSet ${ns.name}/web`;
  expect(await helm3.trimtab(HAND_BACK)).toMatchObject({ code: 2, stdout: expect.stringContaining(loss) });
  await ns.kubectl(["label", "cloneset", "web", "policy.kruise.io/delete-protection=Always"]);
  const upgrade = await succeeds(helm3.trimtab(["hand-back", "--to=1.9.0", "--dry-run"]));
  expect(upgrade).toMatch(
    /helm upgrade .*--version '1.9.0' .*ResourcesDeletionProtection=true.*StatefulSetStartOrdinal=true/,
  );
  expect(upgrade).not.toContain("MinReadySecondsStrategy");
  await ns.create(ADVANCED_STATEFUL_SETS, startingAtFive());
  const harm = `would set StatefulSetStartOrdinal=false, and delete the pods of StatefulSet ${ns.name}/db`;
  expect(await helm3.trimtab(HAND_BACK)).toMatchObject({ code: 2, stdout: expect.stringContaining(harm) });
  await ns.kubectl(["delete", "asts", "db"]);
  // The third pod is Trimtab's own, and names its owner in v1beta1.
  await editSet(ns, { progressDeadlineSeconds: null, replicas: 3 });
  await converged(ns);
  const rolled = `revision of UnitedDeployment ${ns.name}/zones, and would roll its pods`;
  expect(await helm3.trimtab(HAND_BACK)).toMatchObject({ code: 2, stdout: expect.stringContaining(rolled) });
  await underLoad(ns, () => goBack(ns, helm3, "--force"));
  const { spec } = await ns.get({ ...UNITED_DEPLOYMENTS, version: "v1alpha1" }, "zones");
  expect(spec.template.cloneSetTemplate.spec.updateStrategy).toEqual({ type: "InPlaceIfPossible", paused: true });
  await ns.kubectl(["delete", "uniteddeployments.v1alpha1.apps.kruise.io", "zones"]);
  // The garbage collector knows the subset as v1beta1, until it is restarted.
  await ns.kubectl(["delete", "clonesets.v1alpha1.apps.kruise.io", "--selector=app=zones"]);
  expect((await ns.pods("app=web")).map(({ metadata }) => metadata.ownerReferences[0].apiVersion)).toEqual(
    Array(3).fill("apps.kruise.io/v1alpha1"),
  );
  await ns.kubectl(["apply", "--server-side", "-f", "-"], {
    apiVersion: "apps.kruise.io/v1alpha1",
    kind: "CloneSet",
    metadata: { name: "web", labels: { a: "b" } },
  });

  // Helm 4, on a release that Helm 3 has written.
  await underLoad(ns, async () => {
    const pending = { namespace: "default", labelSelector: "owner=helm,status=pending-upgrade" };
    await killAt(helm4.begin(TAKE_OVER), async () => (await ns.client.list(SECRETS, pending)).length > 0);
    await succeeds(helm4.trimtab(TAKE_OVER));
    await trimtabRuns(ns);
  });
  await eventually(async () => expect(await succeeds(helm4.trimtab(["doctor"]))).toMatch(/^ok +agents +2 of 2/m));
  await underLoad(ns, () => goBack(ns, helm4));
  expect(uids(await ns.client.list(CRDS))).toEqual(crds);
  expect((await ns.get(OLD_STATES, "kept")).spec).toEqual(POD_STATE);
}, 1_200_000);
