/** The dashboard's buttons and its preview, in a browser. */
import { expect } from "vitest";
import { stringify } from "yaml";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { RESTARTS } from "#api/restart/schema";
import { progressOf, ROLLOUTS } from "#api/rollout/schema";
import { DEPLOYMENTS, INGRESSES, SECRETS } from "#kube/resource";
import { browserTest, expectAccessible, shows, startDashboard } from "../support/browser.ts";
import { clusterTest, eventually, imageOf, names } from "../support/cluster.ts";
import { cloneSet, running, setContainer } from "../support/kinds/cloneset.ts";
import { addGate, rolledBack } from "../support/kinds/gates.ts";
import { budget, budgetReaches } from "../support/kinds/protection.ts";
import { deploy, outcome, pausedAt, podsAre, rollout, rolloutReaches, staged } from "../support/kinds/rollout.ts";
import { ingressSpec, RoutedRelease } from "../support/kinds/routed-release.ts";
import { run, succeeds, TRIMTAB } from "../support/run.ts";
import { tenantKubeconfig } from "../support/tenant.ts";

// One at a time: each has a page and a server that never rest, and eight of those starve two cores.
const test = browserTest(clusterTest);

const button = (page, name) => page.getByRole("button", { name, exact: true });
const releasePath = (ns) => `/releases/${ns.name}/web`;
const targetIn = (ns, kind = "rollout") => ({ kind, namespace: ns.name, name: "web" });

/** As the page would ask, but whatever its buttons allow. */
function ask(page, path, body) {
  return page.evaluate(
    async ([url, sent]) => {
      const reply = await fetch(url, sent && { method: "POST", body: JSON.stringify(sent) });
      return { code: reply.status, ...(await reply.json()) };
    },
    [`/api/${path}`, body],
  );
}

const seenOn = async (page, ns) => (await ask(page, `release?namespace=${ns.name}&name=web`)).seen;

/** All that any action writes. */
async function written(ns) {
  const { metadata, spec, status } = (await ns.get(ROLLOUTS, "web")) ?? {};
  const { currentStepIndex, currentStepState, promoteFull, abort } = progressOf(status) ?? {};
  const workload = (await ns.get(CLONESETS, "web")) ?? (await ns.get(DEPLOYMENTS, "web"));
  const steering = [metadata?.annotations, spec, currentStepIndex, currentStepState, promoteFull, abort];
  return [steering, workload.spec.template, status ? undefined : workload.spec, names(await ns.list(RESTARTS))];
}

/** The page may be half a second behind the cluster, and a button pressed then would rightly be refused. */
async function press(page, label) {
  const dialog = page.getByRole("dialog");
  for (;;) {
    await button(page, label).click();
    // Any other alert, such as that the data is old on a busy machine, goes by itself.
    const confirmable = dialog.getByRole("button", { name: /^Confirm/, disabled: false });
    const movedOn = dialog.getByRole("alert").filter({ hasText: "moved on" });
    await confirmable.or(movedOn).waitFor();
    if (await confirmable.isVisible()) return dialog;
    await dialog.getByRole("button", { name: /^(Close|Cancel)$/ }).click();
  }
}

/** Resolves with the dialog, once it has a forecast with these texts, and making that has written nothing. */
async function foresee(ns, page, label, ...texts) {
  const before = await written(ns);
  const dialog = await press(page, label);
  const shown = (await dialog.innerText()).replace(/\s+/g, " ");
  for (const text of texts) expect(shown).toMatch(text);
  expect(await written(ns)).toEqual(before);
  return dialog;
}

async function confirm(page, label, result) {
  await button(page, `Confirm ${label.toLowerCase()}`).click();
  await shows(page.getByRole("status"), result);
}

async function reasonFor(page, label) {
  const id = await button(page, label).getAttribute("aria-describedby");
  return id && page.locator(`[id="${id}"]`).textContent();
}

const isDisabled = (page, label, reason) =>
  eventually(async () => expect(await reasonFor(page, label)).toMatch(reason));
const podsOn = async (ns, tag) => names((await ns.pods()).filter((pod) => imageOf(pod) === `web:${tag}`));

test("each action does to a release what its forecast has said", async ({ ns, open }) => {
  await staged(ns, [1, 2, "100%"], cloneSet(), CLONESETS);
  const page = await open(await startDashboard(ns), releasePath(ns));
  await isDisabled(page, "Approve", "has no step waiting for approval");
  await deploy(ns, "v2", CLONESETS);
  await pausedAt(ns, 1);
  const [first] = await podsOn(ns, "v2");

  await foresee(ns, page, "Pause", "no pod is touched", "no step advances", `trimtab rollout pause web -n ${ns.name}`);
  await confirm(page, "Pause", "Rollout web is paused");
  expect((await ns.get(ROLLOUTS, "web")).spec.strategy.paused).toBe(true);
  await isDisabled(page, "Pause", "paused already");
  await foresee(ns, page, "Resume", "Held before wave 1: step 1 of 3 waits for approval");
  await confirm(page, "Resume", "Rollout web is resumed");
  await rolloutReaches(ns, { message: expect.stringContaining("needs approval at step 1") });

  const approval = await foresee(ns, page, "Approve", "2 pods updated in place", "Held before wave 2: step 2 of 3");
  const [, second] = /\n1 +update in place +(\S+)/.exec(await approval.locator("pre").innerText());
  await expectAccessible(page, { phone: true });
  await confirm(page, "Approve", "Step 1 of Rollout web is approved");
  await pausedAt(ns, 2);
  expect(await podsOn(ns, "v2")).toEqual([first, second].sort());

  await foresee(ns, page, "Abort", "2 pods updated in place", first, second, "keeps the template that was rolled back");
  await confirm(page, "Abort", "is being rolled back");
  await rolledBack(ns, "Aborted");
  await podsAre(ns, { v1: 3 });

  await foresee(ns, page, "Retry", "3 pods updated in place", "Held before wave 2: step 1 of 3");
  await confirm(page, "Retry", "starts the same revision again");
  await pausedAt(ns, 1);

  const promotion = await foresee(ns, page, "Promote", "2 pods updated in place, in 2 waves", "promote web --full");
  expect(await promotion.innerText()).not.toContain("Held");
  await confirm(page, "Promote", "skips its remaining steps");
  expect(await outcome(ns, CLONESETS)).toBe(true);
  await podsAre(ns, { v2: 3 });

  await foresee(ns, page, "Undo", /revision \d \(web:v1\)/, "Changes spec.template.spec.containers[0].image WAVE");
  await confirm(page, "Undo", "as a new release");
  await pausedAt(ns, 1);
  await podsAre(ns, { v1: 1, v2: 2 });
});

test("a restart goes on after its dialog, and the page follows it", async ({ ns, open }) => {
  await running(ns, { replicas: 2 });
  await ns.create(ROLLOUTS, rollout([1], CLONESETS));
  await rolloutReaches(ns, { phase: "Healthy" });
  const full = await ns.create(BUDGETS, budget({ selector: { matchLabels: { app: "web" } }, minAvailable: 2 }));
  await budgetReaches(ns, { currentAvailable: 2, unavailableAllowed: 0 });
  const page = await open(await startDashboard(ns), releasePath(ns));
  await foresee(
    ns,
    page,
    "Restart",
    "Would restart 2 pods",
    "within maxUnavailable 1",
    "first wait for room in PodUnavailableBudget web",
    "trimtab restart cloneset/web",
  );
  const inAnotherTab = { target: targetIn(ns), action: "restart", seen: await seenOn(page, ns) };
  await confirm(page, "Restart", "has begun");
  await shows(page.getByRole("main"), "Waiting for room in PodUnavailableBudget web");
  await isDisabled(page, "Restart", "restarting CloneSet web already");
  const again = { target: targetIn(ns), action: "restart", seen: await seenOn(page, ns) };
  expect(await ask(page, "actions", again)).toMatchObject({ code: 400, message: expect.stringContaining("already") });
  await ns.client.delete(BUDGETS, full);
  await shows(page.getByRole("main"), "Restarted 2 pods of CloneSet web.");
  expect(await ask(page, "actions", inAnotherTab)).toMatchObject({ message: expect.stringContaining("has moved on") });
  expect((await ns.pods()).map(({ status }) => status.containerStatuses[0].restartCount)).toEqual([1, 1]);
});

test("a routed Deployment: the command shown does the same, and what has moved on is refused", async ({
  ns,
  open,
  skip,
}) => {
  skip(ns.server.minor < 19, "there is no Ingress v1");
  await ns.create(INGRESSES, { metadata: { name: "web" }, spec: ingressSpec("web") });
  await addGate(ns, { pods: { maxRestarts: 0 } });
  const steps = [{ traffic: "10%" }, { replicas: 2, traffic: "50%" }];
  const release = await RoutedRelease.start(ns, { replicas: 3, routing: { ingress: { name: "web" } }, steps });
  const page = await open(await startDashboard(ns), releasePath(ns));
  await release.deploy();
  await release.pausedAt(1);
  const ahead = {
    Abort: ["takes back 1 new pod", "end Ingress web-canary is deleted the new pods are gone"],
    Promote: ["skips its remaining steps, and pauses no more It updates the rest: 2 pods", "Gate default judges"],
    Pause: ["which pods move is not forecast", "goes on only once it is resumed"],
  };
  for (const [label, texts] of Object.entries(ahead)) {
    await foresee(ns, page, label, ...texts);
    await button(page, "Cancel").click();
  }

  const dialog = await foresee(ns, page, "Approve", "Step 2 of Rollout web: up to 2 new pods", "sends 50% of requests");
  expect(await dialog.locator("pre").innerText()).not.toContain("Step 1");
  const [seen, command] = [await seenOn(page, ns), await dialog.locator("code").innerText()];
  expect(command).toMatch(/^trimtab rollout approve web --step 1 --revision \w+ -n \S+ --kubeconfig /);
  const shell = ["-c", `trimtab() { "$NODE" "$TRIMTAB" "$@"; }; ${command}`];
  await succeeds(run("sh", shell, { env: { NODE: process.execPath, TRIMTAB } }));
  await release.pausedAt(2);
  await shows(dialog.getByRole("alert"), "moved on");
  expect(await button(page, "Confirm approve").isDisabled()).toBe(true);
  for (const path of ["forecast", "actions"])
    expect(await ask(page, path, { target: targetIn(ns), action: "approve", seen })).toMatchObject({
      code: 409,
      reason: "MovedOn",
    });
  expect((await release.get()).status).toMatchObject({ currentStepIndex: 2, currentStepState: "StepPaused" });
});

test.for([
  ["canary", { enableExtraWorkloadForCanary: true }],
  ["blue-green", { strategy: "blueGreen" }],
])(
  "going back in the %s style is forecast to remove the new pods, and does no more",
  async ([, style], { ns, open, skip }) => {
    skip(ns.server.minor < 19, "there is no Ingress v1");
    await ns.create(INGRESSES, { metadata: { name: "web" }, spec: ingressSpec("web") });
    const steps = [{ replicas: 1, traffic: "10%" }, { replicas: "100%" }];
    const release = await RoutedRelease.start(ns, { routing: { ingress: { name: "web" } }, steps, ...style });
    const stable = names(await ns.pods());
    const page = await open(await startDashboard(ns), releasePath(ns));
    await foresee(ns, page, "Pause", "no pod is touched");
    await button(page, "Cancel").click();
    await release.deploy();
    await release.pausedAt(1);
    await foresee(ns, page, "Undo", "1 pod removed", "the stable pods stay");
    await button(page, "Cancel").click();
    await foresee(ns, page, "Abort", "1 pod removed", "the stable pods stay");
    await confirm(page, "Abort", "is being rolled back");
    await eventually(async () => expect(names(await ns.pods())).toEqual(stable));
  },
);

test("a pause in mid-step says that the step's pods still move, and scaling is no moving on", async ({ ns, open }) => {
  await staged(ns, [2], cloneSet(), CLONESETS);
  const page = await open(await startDashboard(ns), releasePath(ns));
  await setContainer(ns, "readinessProbe", { tcpSocket: { port: 80 }, initialDelaySeconds: 3600 });
  const starting = await eventually(async () => {
    const found = names((await ns.pods()).filter(({ spec }) => spec.containers[0].readinessProbe));
    expect(found).toHaveLength(1);
    return found[0];
  });
  await rolloutReaches(ns, { currentStepState: "StepUpgrade" });
  await foresee(ns, page, "Pause", "1 pod recreated, in 1 wave", `taken to become ready: ${starting}`);
  await ns.patch(CLONESETS, "web", { spec: { replicas: 4 } }, { subresource: "scale" });
  await eventually(async () => expect(await ns.pods()).toHaveLength(4));
  await confirm(page, "Pause", "Rollout web is paused");
});

test("a workload's own actions, which a viewer and a read-only dashboard cannot take", async ({ ns, open }) => {
  await running(ns, { replicas: 1 });
  const path = `/workloads/cloneset/${ns.name}/web`;
  const refused = [
    [{ kubeconfig: await tenantKubeconfig(ns) }, "Forbidden", `ou may not patch clonesets.apps.kruise.io "web"`],
    [{ flags: ["--read-only", "-n", ns.name] }, "ReadOnly", "--read-only"],
  ];
  for (const [options, reason, said] of refused) {
    const dashboard = await startDashboard(ns, options);
    const page = await open(dashboard, path);
    await isDisabled(page, "Pause", said);
    await isDisabled(page, "Restart", reason === "ReadOnly" ? said : "may not create containerrecreaterequests");
    const { seen } = await ask(page, `workload?${new URLSearchParams(targetIn(ns, "cloneset"))}`);
    const request = { target: targetIn(ns, "cloneset"), action: "pause", seen };
    expect(await ask(page, "actions", request)).toMatchObject({ code: 403, reason });
    await page.close();
    dashboard.child.kill("SIGINT");
  }
  const isPaused = async () => (await ns.get(CLONESETS, "web")).spec.updateStrategy.rollingUpdate.paused;
  expect(await isPaused()).toBeFalsy();

  const page = await open(await startDashboard(ns, { kubeconfig: await tenantKubeconfig(ns, "edit") }), path);
  await isDisabled(page, "Undo", "has no earlier revision");
  await foresee(ns, page, "Pause", "trimtab rollout pause cloneset/web");
  await confirm(page, "Pause", "CloneSet web is paused");
  expect(await isPaused()).toBe(true);
  await deploy(ns, "v2", CLONESETS);
  await foresee(ns, page, "Resume", "1 pod updated in place");
  await confirm(page, "Resume", "CloneSet web is resumed");
  await podsAre(ns, { v2: 1 });
  await foresee(ns, page, "Undo", "revision 1 (web:v1)", "1 pod updated in place");
  await confirm(page, "Undo", "has the template of revision 1");
  await podsAre(ns, { v1: 1 });
});

test("a pasted or dropped manifest is checked and planned, and not applied", async ({ ns, open }) => {
  await running(ns, { replicas: 2 });
  const { metadata } = await ns.get(CLONESETS, "web");
  const page = await open(await startDashboard(ns, { flags: ["--read-only", "-n", ns.name] }), "/preview");
  const [editor, main] = [page.getByRole("textbox", { name: "Manifest" }), page.getByRole("main")];
  await editor.fill(stringify(cloneSet({ replica: 2 })));
  await button(page, "Preview").click();
  await shows(main, "1 error", "spec.replica", "There is a plan once the errors are fixed");
  await editor.fill(stringify(cloneSet({ replicas: 2, container: { image: "web:v2" } })));
  await button(page, "Preview").click();
  await shows(main, `CloneSet ${ns.name}/web: 2 pods updated in place, in 2 waves`);
  await expectAccessible(page, { phone: true });

  const secret = { apiVersion: "v1", kind: "Secret", metadata: { name: "db" }, stringData: { password: "hunter2" } };
  const text = [cloneSet({ name: "other" }), secret].map((each) => stringify(each)).join("---\n");
  const bytes = [...Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le")];
  const dataTransfer = await page.evaluateHandle((content) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(content)], "windows.yaml"));
    return transfer;
  }, bytes);
  const reply = page.waitForResponse(/api\/preview/);
  await editor.dispatchEvent("drop", { dataTransfer });
  expect(await (await reply).text()).not.toContain("hunter2");
  await shows(main, "windows.yaml", `CloneSet ${ns.name}/other: new; 3 pods added`, "no part in 1 other object");

  const huge = await page.evaluate(async () => {
    const sent = await fetch("/api/preview", { method: "POST", body: new Blob([new Uint8Array(17 * 2 ** 20)]) });
    return sent.json();
  });
  expect(huge.check.problems).toMatchObject([{ message: "the file is larger than 16 MiB" }]);
  const sets = (await ns.list(CLONESETS)).map((set) => [set.metadata.name, set.metadata.generation]);
  expect([sets, await ns.get(SECRETS, "db")]).toEqual([[["web", metadata.generation]], undefined]);
});
