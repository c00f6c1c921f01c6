// Takes docs/images/dashboard.png of the shop that `npm start` leaves running, in a temporary sandbox, with the Chromium on PATH.
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { evaluate } from "./evaluate.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const FILE = "docs/images/dashboard.png";
const RELEASE = { namespace: "storefront", name: "checkout" };
/** How many looks the plots need to be worth showing. */
const LOOKS = 15;
/** The picture ends this far below the gates. */
const MARGIN = 12;
const SIZE = { width: 1360, height: 1400 };
const LONGEST = 300_000;

const executable = resolve("dist/trimtab.js");
const stop = new AbortController();
const { signal } = stop;
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => stop.abort(new Error("interrupted")));
setTimeout(() => stop.abort(new Error(`the release was not ready after ${LONGEST / 1000} s`)), LONGEST).unref();

async function serve(kubeconfig) {
  const args = [executable, "dashboard", "--no-open", `--kubeconfig=${kubeconfig}`];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
  signal.addEventListener("abort", () => child.kill());
  for await (const address of createInterface(child.stdout)) return address;
  throw new Error("the dashboard did not start");
}

async function isWorthShowing(page) {
  const reply = await page.request.get(new URL(`/api/release?${new URLSearchParams(RELEASE)}`, page.url()).href);
  const { row, gates } = await reply.json();
  return row?.attention === "waiting" && gates[0].checks.some(({ plot }) => plot?.points.length >= LOOKS);
}

async function photograph(browser, kubeconfig) {
  const { startShowcase } = await evaluate('export * from "./src/cli/tour/showcase/showcase.ts"');
  const { env, stdout: out, stderr: err } = process;
  await startShowcase({ kubeconfig }, { env, signal, executable, out, err });
  const page = await browser.newPage({ viewport: SIZE, locale: "en-GB", timezoneId: "UTC" });
  await page.goto(await serve(kubeconfig));
  while (!(await isWorthShowing(page))) await sleep(500, undefined, { signal });
  const background = page.waitForResponse(/\/api\/background/);
  await page.goto(new URL(`/releases/${RELEASE.namespace}/${RELEASE.name}`, page.url()).href);
  await (await background).finished();
  await page.locator("canvas").first().waitFor();
  const { y, height } = await page.getByRole("region", { name: "Gates" }).boundingBox();
  const clip = { x: 0, y: 0, width: SIZE.width, height: Math.round(y + height) + MARGIN };
  await page.screenshot({ path: FILE, clip, animations: "disabled" });
}

function findChromium() {
  try {
    return execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  } catch {
    throw new Error("there is no chromium on PATH; on Debian, run `apt-get install chromium`");
  }
}

// It resolves no name, so nothing that it does leaves this machine.
const args = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({
  executablePath: findChromium(),
  args,
  handleSIGINT: false,
  handleSIGTERM: false,
});
const dir = mkdtempSync(join(tmpdir(), "trimtab-screenshot-"));
const sandbox = (verb) =>
  execFileSync(process.execPath, [executable, "sandbox", verb, `--dir=${dir}`], {
    stdio: ["ignore", "ignore", "inherit"],
  });
try {
  sandbox("up");
  await photograph(browser, join(dir, "kubeconfig"));
  console.log(`${FILE}: ${Math.round(statSync(FILE).size / 1000)} KB`);
} finally {
  stop.abort();
  sandbox("down");
  rmSync(dir, { recursive: true });
  await browser.close();
}
