/** What the dashboard's page shows, in a real browser: each view, and each way in which it can have no data. */
import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { SIDECARSETS } from "#api/sidecarset/schema";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { EVENTS, INGRESSES } from "#kube/resource";
import { apiProxy } from "../support/api-proxy.ts";
import { browserTest, expectAccessible, shows, startDashboard } from "../support/browser.ts";
import { clusterTest, eventually } from "../support/cluster.ts";
import { cloneSet, editSet, running, setImage } from "../support/kinds/cloneset.ts";
import { addProvider, serve, stage } from "../support/kinds/gate-providers.ts";
import { addGate } from "../support/kinds/gates.ts";
import { budget, target } from "../support/kinds/protection.ts";
import { deploy } from "../support/kinds/rollout.ts";
import { ingressSpec, RoutedRelease, sync } from "../support/kinds/routed-release.ts";
import { createSet } from "../support/kinds/sidecarset.ts";
import { inZone, spread, spreadSettles } from "../support/kinds/topology.ts";
import { tenantKubeconfig } from "../support/tenant.ts";

// One at a time: each has a page and a server that never rest, and eight of those starve two cores.
const test = browserTest(clusterTest);

const section = (page, name) => page.getByRole("region", { name, exact: true });
const button = (page, name) => page.getByRole("button", { name, exact: true });
const heading = (page) => page.getByRole("heading", { level: 1 });
const listed = (page, names) =>
  eventually(async () => expect(await page.getByRole("table").getByRole("link").allInnerTexts()).toEqual(names));
const focusedText = (page) => page.locator(":focus").innerText();
const workloadPath = (ns, name = "web") => `/workloads/cloneset/${ns.name}/${name}`;

test("the overview starts empty, follows the cluster, and keeps its filters in the address", async ({ ns, open }) => {
  const dashboard = await startDashboard(ns, { flags: ["-n", ns.name, "--read-only"] });
  const page = await open(dashboard);
  await shows(page.getByRole("main"), "No workloads or releases", `namespace ${ns.name}`);
  await shows(page.getByRole("banner"), "Context trimtab-sandbox", `Namespace ${ns.name}`, "Read-only");
  await expectAccessible(page);

  const labelled = { ...cloneSet({ name: "zebra", replicas: 0 }), metadata: { name: "zebra", labels: { team: "a" } } };
  await ns.create(CLONESETS, labelled);
  await stage(ns);
  await deploy(ns, "v2", CLONESETS);
  await ns.create(CLONESETS, cloneSet({ name: "worker", replicas: 1, container: { image: "job:missing" } }));
  await shows(
    page.getByRole("table"),
    /Stuck .*worker .*0\/1 ready Waiting .*web .*Rollout of CloneSet .*1 updated Step 1 of 2 Healthy zebra/,
  );
  await expectAccessible(page, { phone: true });

  await button(page, "Stuck 1").click();
  await listed(page, ["worker"]);
  expect(page.url()).toBe(`${dashboard.origin}/?state=stuck`);
  await page.goBack();
  await listed(page, ["worker", "web", "zebra"]);
  await page.keyboard.press("/");
  await page.keyboard.type("team=a");
  await listed(page, ["zebra"]);
  await page.reload();
  await listed(page, ["zebra"]);
  await page.getByRole("combobox", { name: "Kind" }).selectOption("Rollout");
  await shows(page.getByRole("main"), "Nothing matches");
  expect(page.url()).toBe(`${dashboard.origin}/?q=team%3Da&kind=rollout`);

  await page.getByRole("link", { name: "Clear the search and filters" }).click();
  await ns.kubectl(["delete", "cloneset", "worker"]);
  await listed(page, ["web", "zebra"]);
  await page.getByRole("link", { name: "web", exact: true }).click();
  await shows(heading(page), "Rollout web");
  await eventually(async () => expect(await page.title()).toBe(`Rollout ${ns.name}/web · Trimtab`));
});

test("a long list draws only the rows in sight, and the keyboard reaches them all", async ({ ns, open }) => {
  const names = Array.from({ length: 50 }, (_, i) => `set-${i + 1}`);
  await Promise.all(names.map((name) => ns.create(CLONESETS, cloneSet({ name, replicas: 0 }))));
  const page = await open(await startDashboard(ns));
  await button(page, "Healthy 50").waitFor();
  expect(await page.getByRole("row").count()).toBeLessThan(30);
  await page.keyboard.press("Tab");
  expect(await focusedText(page)).toBe("Skip to content");

  await page.getByRole("combobox", { name: "Kind" }).focus();
  const rows = [1, 2, 50, 49, 1, 11, 50];
  for (const [i, key] of ["Tab", "ArrowDown", "End", "Shift+Tab", "Home", "PageDown", "End"].entries()) {
    await page.keyboard.press(key);
    await eventually(async () => expect(await focusedText(page)).toBe(`set-${rows[i]}`));
  }

  // The row goes to the top, out of sight, and takes the focus with it.
  const stuck = cloneSet({ name: "set-50", replicas: 1, container: { image: "web:missing" } });
  await ns.patch(CLONESETS, "set-50", { spec: stuck.spec });
  await button(page, "Stuck 1").waitFor();
  await page.keyboard.press("Enter");
  await shows(heading(page), "CloneSet set-50");
  await page.goBack();
  await page.getByRole("link", { name: "set-49" }).waitFor();
});

test("a release shows its step, traffic, checks, change and past", async ({ ns, open, skip }) => {
  skip(ns.server.minor < 19, "there is no Ingress v1");
  const answer = { status: "success", data: { resultType: "scalar", result: [0, "0.25"] } };
  const { url } = await serve(ns, () => ({ body: JSON.stringify(answer) }));
  const provider = await addProvider(ns, "prometheus", { type: "Prometheus", url, lag: "0s" });
  await sync(ns, INGRESSES, "web", ingressSpec("web"));
  const steps = [{ traffic: "20%" }, { traffic: "50%" }, { replicas: "100%" }];
  const release = await RoutedRelease.start(ns, { routing: { ingress: { name: "web" } }, steps });
  await addGate(ns, { checks: [{ name: "latency", provider, metric: { query: "latency{$pods}", max: 0.5 } }] });
  const page = await open(await startDashboard(ns), `/releases/${ns.name}/web`);
  await shows(section(page, "Template change"), "There is only one revision");
  await shows(section(page, "Traffic"), "Actual Stable pods get all requests");

  await release.deploy();
  await release.approve(1);
  await release.pausedAt(2);
  await shows(page.locator("[aria-current=step]"), "Step 2 · now", "50% of requests");
  await shows(section(page, "Traffic"), "Wanted New pods get 50% of requests Actual New pods get 50% of requests");
  await shows(section(page, "Why"), "AwaitingApproval", `Remedy: run trimtab rollout approve web -n ${ns.name}`);
  await shows(section(page, "Revisions"), /zone-.* update web:v2 1 .*1 up.* stable web:v1/);
  await shows(page.getByRole("deletion"), "image: web:v1");
  await shows(page.getByRole("insertion"), "image: web:v2");
  await shows(section(page, "History"), /Revision 2 \w+ current web:v2 .*Revision 1 \w+ stable web:v1/);
  await shows(section(page, "Events"), "AwaitingApproval");

  const plot = page.getByRole("img", { name: "latency over time. Last value: 0.25. Limit: at most 0.5." });
  // The value is half of the limit, on a scale from zero, so its line is drawn below the limit's.
  await eventually(async () => {
    const { value, limit } = await plot.locator("canvas").evaluate((canvas) => {
      const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const pixels = Array.from({ length: data.length / 4 }, (_, i) => data.subarray(4 * i, 4 * i + 4));
      const topOf = (more, less) => pixels.findIndex((rgba) => rgba[3] > 100 && rgba[more] > rgba[less] + 100) / width;
      return { value: topOf(2, 0), limit: topOf(0, 2) };
    });
    expect(limit).toBeGreaterThan(0);
    expect(value).toBeGreaterThan(limit + 30);
  });
  await page.getByText(/looks? and the query/).click();
  await shows(page.getByRole("table", { name: "Looks of latency" }), "Good 0.25");
  await expectAccessible(page, { phone: true });

  await page.getByRole("link", { name: "Deployment web" }).click();
  await shows(heading(page), "Deployment web");
  await page.getByRole("link", { name: "Rollout web" }).click();
  await shows(heading(page), "Rollout web");
});

test("a workload shows its policies and why it is stuck, and a cluster's text stays text", async ({ ns, open }) => {
  const hostile = '<img src=x onerror="throw 1"><a href="javascript:1">x</a>';
  const kind = ["CloneSet", "apps.kruise.io/v1beta1"];
  const sidecars = await createSet(ns);
  await ns.create(CLONESETS, cloneSet({ replicas: 0 }));
  await ns.create(WORKLOAD_SPREADS, spread([inZone("a", 1), inZone("b")], { kind: kind[0], apiVersion: kind[1] }));
  await spreadSettles(ns, [0, 0]);
  await ns.create(BUDGETS, budget({ ...target(...kind), maxUnavailable: 1 }));
  await editSet(ns, { replicas: 3 });
  const page = await open(await startDashboard(ns), workloadPath(ns));
  await shows(section(page, "Status"), "Healthy", "3/3 updated and available");
  await shows(section(page, "Sidecars"), `SidecarSet ${ns.name} in 3 pods`);
  await shows(section(page, "Spread"), "by WorkloadSpread web", "a 1 1 1 Full b 2 2 none Has room");
  await shows(section(page, "Budgets"), "web Allows 1 disruption maxUnavailable 1: 3 of 3 available, 2 needed");

  await setImage(ns, "web:missing");
  const { metadata } = await ns.patch(CLONESETS, "web", {
    metadata: { annotations: { "kubernetes.io/change-cause": hostile } },
  });
  const involvedObject = { kind: kind[0], apiVersion: kind[1], namespace: ns.name, name: "web", uid: metadata.uid };
  const event = { involvedObject, type: "Warning", reason: "Odd", message: `${hostile} \`${hostile}\`` };
  await ns.create(EVENTS, { metadata: { name: "odd" }, lastTimestamp: "2100-01-01T00:00:00Z", ...event });
  await shows(section(page, "Why"), "ImagePullBackOff", "Remedy: correct the image's name");
  await shows(section(page, "Pods").getByRole("row").nth(1), "ImagePullBackOff");
  await shows(section(page, "Events"), "Warning: Odd", `${hostile} ${hostile}`);
  expect(await page.locator("main :is(img, a:not([href^='/']))").count()).toBe(0);
  await expectAccessible(page, { phone: true });

  await page.getByRole("link", { name: "Protection" }).click();
  await shows(section(page, "Budgets"), `${ns.name}/web Allows no disruption CloneSet web maxUnavailable 1 2 of 3 2`);
  await shows(section(page, "Flow control"), "No flow control limits the deletion of pods");
  await shows(section(page, "Pods that depend on the manager"), /CloneSet web 3 create.*evict.*SidecarSet test-/);
  await expectAccessible(page, { phone: true });
  await ns.client.delete(SIDECARSETS, sidecars);
});

test("a user of one namespace sees that one, and is told what is kept from them", async ({ ns, open }) => {
  await running(ns, { replicas: 1 });
  const kubeconfig = await tenantKubeconfig(ns);
  const dashboard = await startDashboard(ns, { kubeconfig, flags: [] });
  const page = await open(dashboard);
  await listed(page, ["web"]);
  await shows(page.getByRole("banner"), `Namespace ${ns.name}`);
  await page.getByRole("link", { name: "web", exact: true }).click();
  await shows(section(page, "Pods"), "Available");
  await page.getByRole("link", { name: "Protection" }).click();
  await shows(section(page, "Flow control"), "You may not see this.", "poddeletionflowcontrols");
  await shows(section(page, "Budgets"), "There is no PodUnavailableBudget");
  await expectAccessible(page);

  const elsewhere = await open(await startDashboard(ns, { kubeconfig, flags: ["-n", "default"] }));
  for (const path of ["/releases/default/web", "/workloads/cloneset/default/web", "/"]) {
    await elsewhere.goto(new URL(path, elsewhere.url()).href);
    await shows(elsewhere.getByRole("main"), "You may not see this", "may not list");
  }
  await expectAccessible(elsewhere);
});

test("what was deleted is told from what never was, and shows again when it returns", async ({ ns, open }) => {
  await stage(ns);
  const dashboard = await startDashboard(ns);
  const [release, workload] = [
    await open(dashboard, `/releases/${ns.name}/web`),
    await open(dashboard, workloadPath(ns)),
  ];
  await shows(heading(release), "Rollout web");
  await shows(heading(workload), "CloneSet web");
  await ns.kubectl(["delete", "rollouts.rollouts.kruise.io/web", "cloneset/web"]);
  await shows(release.getByRole("main"), `Rollout ${ns.name}/web has been deleted`);
  await shows(workload.getByRole("main"), `CloneSet ${ns.name}/web has been deleted`);
  await expectAccessible(workload);
  await ns.create(CLONESETS, cloneSet({ replicas: 0 }));
  await shows(section(workload, "Pods"), "It has no pods");

  await release.reload();
  await shows(heading(release), "Not found");
  await expectAccessible(release);
  await release.goto(`${dashboard.origin}/nowhere`);
  await shows(heading(release), "No such page");
});

test("through an outage of the API server or of its own, the page keeps its data, says so and recovers", async ({
  ns,
  open,
}) => {
  await running(ns, { replicas: 1 });
  const proxy = await apiProxy(ns.layout);
  ns.lifetime.signal.addEventListener("abort", () => void proxy.close());
  const page = await open(await startDashboard(ns, { kubeconfig: proxy.kubeconfig }), workloadPath(ns));
  await shows(section(page, "History"), "Revision 1");
  const outages = [
    (on) => (proxy.intercept = () => on && ((response) => response.destroy())),
    (on) => page.context().setOffline(on),
  ];
  for (const [i, outage] of outages.entries()) {
    await shows(section(page, "Status"), `${i + 1}/${i + 1} updated and available`);
    await outage(true);
    await shows(page.getByRole("alert"), /This data is old\. It is from \d+:\d\d:\d\d/);
    await button(page, "Pause").focus();
    await shows(page.getByRole("tooltip"), "This page's data is old");
    expect(await button(page, "Pause").isDisabled()).toBe(true);
    await expectAccessible(page, { phone: i === 0 });
    await shows(section(page, "Pods"), "Available");
    await shows(section(page, "History"), "Revision 1");

    await editSet(ns, { replicas: i + 2 });
    await outage(false);
    await page.getByRole("alert").waitFor({ state: "detached" });
    await eventually(async () => expect(await button(page, "Pause").isDisabled()).toBe(false));
  }
  await shows(section(page, "Status"), "3/3 updated and available");
});

test("each view says that it is loading, has no connection, or needs the printed address", async ({ ns, open }) => {
  const dashboard = await startDashboard(ns);
  const views = [`/releases/${ns.name}/web`, workloadPath(ns), "/protection", "/"];
  const page = await open(dashboard, "/", { signedIn: false });
  async function eachShows(paths, text) {
    for (const path of paths) {
      await page.goto(dashboard.origin + path);
      await shows(page.getByRole("main"), text);
    }
    await expectAccessible(page);
  }
  await eachShows([...views, "/preview"], "Open the address that trimtab dashboard printed");

  await page.goto(dashboard.address);
  await page.route("**/api/**", () => undefined);
  await eachShows(views, "Loading…");
  await page.route("**/api/**", (route) => route.abort());
  await eachShows(["/preview", ...views], "No connection to the dashboard");
  await page.unrouteAll();
  await shows(heading(page), "No workloads or releases");
});

test("the theme follows the system until the user picks one", async ({ ns, open }) => {
  const page = await open(await startDashboard(ns), "/preview");
  const background = () => page.locator("html").evaluate((root) => getComputedStyle(root).backgroundColor);
  await shows(page.getByRole("main"), "Nothing previewed yet");
  await expectAccessible(page, { phone: true });
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await button(page, "Use the light theme").click();
  await page.reload();
  await button(page, "Use the dark theme").waitFor();
  expect(await background()).toBe(light);
});
