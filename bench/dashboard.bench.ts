import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { apiVersionOf, PODS } from "#kube/resource";
import { launchBrowser } from "../test/support/browser.ts";
import { start, TRIMTAB, trimtab } from "../test/support/run.ts";
import { onBed } from "./support/bed.ts";
import { createFleet, deploy, REPLICAS } from "./support/fleet.ts";
import { cpuSeconds, mebibytes, percentile, report, round } from "./support/process.ts";

const RELEASES = Number(process.env.BENCH_RELEASES ?? 1000);
const MINUTES = Number(process.env.BENCH_MINUTES ?? 0);
const [STARTS, OPENINGS, CHANGES] = [3, 9, 21];
const DELETIONS_PER_SECOND = 5;
const TARGETS = { openSeconds: 1, changeSeconds: 1, changeInChurnSeconds: 1, peakMiB: 250 };

const secondsSince = (started) => (performance.now() - started) / 1000;
const spread = (values) => ({
  median: percentile(values, 0.5),
  least: round(Math.min(...values)),
  most: round(Math.max(...values)),
});

async function repeat(times, measure) {
  const results = [];
  for (let i = 0; i < times; i++) results.push(await measure(i));
  return results;
}

async function timed(work) {
  const started = performance.now();
  await work();
  return secondsSince(started);
}

/** Unlike the tests, it looks for the address often enough to time it. */
async function startDashboard(kubeconfig) {
  const { child, output, ended } = start(process.execPath, [TRIMTAB, "dashboard", "--no-open"], {
    env: { KUBECONFIG: kubeconfig },
  });
  const stop = () => child.kill() && ended;
  onTestFinished(stop);
  while (!output.stdout.includes("\n")) {
    if (child.exitCode !== null) throw new Error(output.stderr);
    await sleep(5);
  }
  return { address: output.stdout.split("\n")[0], pid: child.pid, stop };
}

/** With no cookie and no cache. */
async function newPage(browser) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(60_000);
  return page;
}

/** It looks on every frame. A locator would wait up to half a second between two looks. */
function rowsAre(page, count, text) {
  const inPage = async (wanted) => {
    for (const deadline = performance.now() + 60_000; performance.now() < deadline; ) {
      const table = document.querySelector('[role="table"]');
      if (Number(table?.ariaRowCount) === wanted.count + 1 && table.textContent.includes(wanted.text)) return;
      await new Promise(requestAnimationFrame);
    }
    throw new Error(`the list never had ${wanted.count} rows with ${wanted.text}: ${document.body.innerText}`);
  };
  return page.evaluate(inPage, { count, text });
}

async function search(page, { name }) {
  await page.locator('input[type="search"]').fill(name);
  await rowsAre(page, 1, name);
}

/** Until every release is in the list, and a search has narrowed it to one. */
async function openOverview(page, address, service) {
  await page.goto(address, { waitUntil: "commit" });
  await rowsAre(page, RELEASES, "service-");
  await search(page, service);
}

/** From the API server's reply until the row shows the new size. */
async function timeChange({ client }, page, service) {
  await search(page, service);
  // So that changes fall anywhere between two of the page's requests.
  await sleep(500 + Math.random() * 500);
  await client.patch(service.kind, service, { spec: { replicas: REPLICAS + 1 } });
  return timed(() => rowsAre(page, 1, `/${REPLICAS + 1} ready`));
}

/** Every second, pods are deleted and one of these services begins a release. */
async function duringChurn({ ns: { client }, store }, services, work) {
  const pods = store.all();
  const writes = [];
  let seconds = 0;
  const timer = setInterval(() => {
    for (let i = 0; i < DELETIONS_PER_SECOND; i++)
      writes.push(client.delete(PODS, pods.splice(Math.floor(Math.random() * pods.length), 1)[0]));
    writes.push(deploy(client, services[seconds++ % services.length], "web:v3"));
  }, 1000);
  const result = await work().finally(() => clearInterval(timer));
  await Promise.all(writes);
  return result;
}

/** Every other view, each until the answer that takes longest is shown. */
async function visitViews({ client }, page, { address, pid }, services) {
  const waiting = services.find(({ state }) => state === "waiting");
  const set = services.findLast(({ kind, state }) => kind === CLONESETS && state === "idle");
  const { spec } = await client.get(CLONESETS, set);
  spec.template.spec.containers[0].image = "web:previewed";
  const metadata = { namespace: set.namespace, name: set.name };
  const manifest = { apiVersion: apiVersionOf(CLONESETS), kind: CLONESETS.kind, metadata, spec };
  const go = (path) => page.goto(new URL(path, address).href);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const views = {
    release: ["/api/background", () => go(`/releases/${waiting.namespace}/${waiting.name}`)],
    forecast: ["/api/forecast", () => press("Approve")],
    workload: ["/api/background", () => go(`/workloads/cloneset/${set.namespace}/${set.name}`)],
    protection: ["/api/protection", () => go("/protection")],
    preview: [
      "/api/preview",
      async () => {
        await go("/preview");
        await page.getByRole("textbox", { name: "Manifest" }).fill(JSON.stringify(manifest));
        await press("Preview");
      },
    ],
  };
  for (const [view, [path, open]] of Object.entries(views)) {
    const started = performance.now();
    const [reply] = await Promise.all([page.waitForResponse((each) => each.url().includes(path)), open()]);
    expect([reply.status(), await reply.text()]).toEqual([200, expect.not.stringContaining('"failure"')]);
    report({ view, seconds: round(secondsSince(started)), peakMiB: mebibytes(pid) });
  }
}

async function timeCommands(kubeconfig, services) {
  const stuck = services.find(({ state }) => state === "stuck");
  for (const command of ["status", "why"]) {
    const once = async () =>
      expect((await trimtab([command, "-A", `--kubeconfig=${kubeconfig}`])).stdout).toContain(stuck.name);
    report({ command: `${command} -A`, seconds: spread(await repeat(STARTS, () => timed(once))) });
  }
}

async function measure(bed) {
  const { ns } = bed;
  const began = performance.now();
  const services = await createFleet(bed, RELEASES);
  report({ releases: RELEASES, pods: bed.count, setUpSeconds: round(secondsSince(began)) });
  const idle = services.filter(({ state }) => state === "idle");
  await timeCommands(ns.layout.kubeconfig, services);

  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  let dashboard;
  const starts = await repeat(STARTS, async () => {
    await dashboard?.stop();
    const page = await newPage(browser);
    const started = performance.now();
    dashboard = await startDashboard(ns.layout.kubeconfig);
    const address = secondsSince(started);
    await openOverview(page, dashboard.address, idle[0]);
    const usable = secondsSince(started);
    await page.close();
    return { address, usable };
  });
  const { address, pid } = dashboard;
  report({
    startToAddressSeconds: spread(starts.map((each) => each.address)),
    startToUsableSeconds: spread(starts.map((each) => each.usable)),
    peakMiB: mebibytes(pid),
  });

  const openings = await repeat(OPENINGS, async (i) => {
    const page = await newPage(browser);
    return timed(() => openOverview(page, address, idle[i])).finally(() => page.close());
  });
  const page = await newPage(browser);
  await openOverview(page, address, idle[0]);
  const changes = await repeat(CHANGES, (i) => timeChange(ns, page, idle[i]));
  report({ openSeconds: spread(openings), changeSeconds: spread(changes), peakMiB: mebibytes(pid) });

  const other = await newPage(browser);
  await other.goto(address);
  await visitViews(ns, other, dashboard, services);
  await other.close();

  const [cpu, started] = [cpuSeconds(pid), performance.now()];
  const inChurn = await duringChurn(bed, idle.slice(2 * CHANGES), () =>
    repeat(CHANGES, (i) => timeChange(ns, page, idle[CHANGES + i])),
  );
  const cpuPercent = round((100 * (cpuSeconds(pid) - cpu)) / secondsSince(started));
  report({ changeInChurnSeconds: spread(inChurn), cpuPercent, peakMiB: mebibytes(pid) });

  await page.goto(address);
  for (let minute = 1; minute <= MINUTES; minute++) {
    await duringChurn(bed, idle.slice(2 * CHANGES + minute * 60).concat(idle), () => sleep(60_000));
    report({ minute, residentMiB: mebibytes(pid, "VmRSS"), peakMiB: mebibytes(pid) });
  }

  const figures = {
    openSeconds: percentile(openings, 0.5),
    changeSeconds: percentile(changes, 0.5),
    changeInChurnSeconds: percentile(inChurn, 0.5),
    peakMiB: mebibytes(pid),
  };
  report({ ...figures, missed: Object.keys(TARGETS).filter((name) => figures[name] > TARGETS[name]) });
}

test(`the dashboard with ${RELEASES} releases`, () => onBed(measure, { allNamespaces: true }));
