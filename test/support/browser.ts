/** A real Chromium on a real `trimtab dashboard`. */
import { AxeBuilder } from "@axe-core/playwright";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect } from "vitest";
import { eventually } from "./cluster.ts";
import { run, start, TRIMTAB } from "./run.ts";

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 375, height: 700 };

/** The `chromium` on PATH. It can resolve no name, so nothing that it does leaves this machine. */
export async function launchBrowser() {
  const executablePath = (await run("sh", ["-c", "command -v chromium"])).stdout.trim();
  if (!executablePath) throw new Error("the dashboard's tests need chromium on PATH");
  const args = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args, headless: true });
}

/** It ends with the namespace's test. By default it is an administrator's, and shows that namespace alone. */
export async function startDashboard(ns, { kubeconfig = ns.layout.kubeconfig, flags = ["-n", ns.name] } = {}) {
  const args = ["dashboard", "--no-open", "--port=0", `--kubeconfig=${kubeconfig}`, ...flags];
  const server = start(process.execPath, [TRIMTAB, ...args]);
  ns.lifetime.signal.addEventListener("abort", () => server.child.kill("SIGINT"));
  const { output, child } = server;
  await eventually(() => expect(output.stdout.includes("\n") || child.exitCode !== null).toBe(true));
  if (child.exitCode !== null) throw new Error(`the dashboard has ended: ${output.stderr}`);
  const [address] = output.stdout.split("\n");
  return { ...server, address, origin: new URL(address).origin };
}

/** Collects uncaught errors and whatever is logged as one, which includes breaches of the content security policy. */
function watchForErrors(page, errors) {
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => {
    // The browser logs every reply other than 200, and the page is expected to get those.
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      errors.push(message.text());
  });
}

/**
 * Gives `base`'s tests `open(dashboard, path, options)`, which resolves with a page in a browser profile of its own. It
 * has the cookie, unless `signedIn` is false; other options are Playwright's. A test fails if a page has had an error.
 */
export function browserTest(base) {
  let browser;
  beforeAll(async () => {
    browser = await launchBrowser();
  });
  afterAll(() => browser?.close());
  return base.extend({
    open: async ({ task: _ }, use) => {
      const [contexts, errors] = [[], []];
      await use(async ({ address, origin }, path = "/", { signedIn = true, ...options } = {}) => {
        const context = await browser.newContext({ viewport: DESKTOP, reducedMotion: "reduce", ...options });
        contexts.push(context);
        context.setDefaultTimeout(60_000);
        if (signedIn) await context.request.get(address);
        const page = await context.newPage();
        watchForErrors(page, errors);
        await page.goto(origin + path);
        return page;
      });
      await Promise.all(contexts.map((context) => context.close()));
      expect(errors).toEqual([]);
    },
  });
}

/** Waits until a locator's text has each of these strings or patterns. */
export function shows(locator, ...texts) {
  return eventually(async () => {
    const shown = (await locator.allInnerTexts()).join("\n").replace(/\s+/g, " ");
    for (const text of texts) expect(shown).toMatch(text);
  });
}

async function violationsOf(page, narrow = (axe) => axe) {
  // The other mode opens a further page for each run, and only frames need that.
  const axe = new AxeBuilder({ page }).options({ resultTypes: ["violations"] }).setLegacyMode();
  const { violations } = await narrow(axe).analyze();
  return violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
  );
}

/** Axe finds no violation in either theme. With `phone`, nor at a phone's width, where the page must not scroll sideways. */
export async function expectAccessible(page, { phone = false } = {}) {
  expect(await violationsOf(page), "light").toEqual([]);
  await page.emulateMedia({ colorScheme: "dark" });
  // A theme changes nothing but colours.
  expect(await violationsOf(page, (axe) => axe.withRules(["color-contrast", "link-in-text-block"])), "dark").toEqual(
    [],
  );
  await page.emulateMedia({ colorScheme: "light" });
  if (!phone) return;
  const size = page.viewportSize();
  await page.setViewportSize(PHONE);
  expect(await violationsOf(page), "phone").toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(PHONE.width);
  await page.setViewportSize(size);
}
