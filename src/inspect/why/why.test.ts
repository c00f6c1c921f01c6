import { afterEach, expect, test, vi } from "vitest";
import { ADVANCED_CRON_JOBS } from "#api/cron-job/schema";
import { NODE_IMAGES } from "#api/images/node-image";
import { IMAGE_PULL_JOBS } from "#api/images/schema";
import { Client } from "#kube/client/client";
import { timestamp } from "#kube/objects";
import { pathOf } from "#kube/resource";
import { systemClock } from "#kube/time";
import { publication } from "#manager/process/published";
import { LONG_AGO, meta } from "../../../test/support/unit/plans.ts";
import { assumedSettings } from "../cluster/installation.ts";
import { why } from "./why.ts";

afterEach(() => vi.unstubAllEnvs());

/** Asks about the first of the `[resource, object]` pairs, which are all that the server has. */
async function causesIn(stored, annotations = publication(assumedSettings())) {
  const spec = { holderIdentity: "manager", renewTime: timestamp(Date.now()) };
  const send = async ({ method, path }) => {
    if (method !== "GET") return { code: 200, body: {} };
    if (path === "/version") return { code: 200, body: { minor: "34" } };
    if (path === "/api/v1") return { code: 200, body: { resources: [] } };
    if (path.endsWith("/leases/kruise-manager")) return { code: 200, body: { metadata: { annotations }, spec } };
    const one = stored.find(([of, { metadata }]) => pathOf(of, metadata) === path)?.[1];
    const items = stored.filter(([of]) => path.endsWith(`/${of.plural}`)).map(([, object]) => object);
    return { code: 200, body: one ?? { metadata: {}, items } };
  };
  const [[resource, { metadata }]] = stored;
  return (await why(new Client({ send }, systemClock), resource, metadata)).causes.map(({ message }) => message);
}

const job = (name, status) => [
  IMAGE_PULL_JOBS,
  { metadata: meta(name), spec: { image: "web:v2" }, status: { startTime: LONG_AGO, ...status } },
];
const node = (rest) => [NODE_IMAGES, { metadata: meta("n", { namespace: undefined }), spec: {}, ...rest }];

test("a finished ImagePullJob is not given the pull that another is due to start", async () => {
  const [done, running] = [job("done", { completionTime: LONG_AGO }), job("running")];
  expect(await causesIn([done, running, node()])).toEqual([]);
  expect(await causesIn([running, done, node()])).toContainEqual(expect.stringContaining("start pulling on node n"));
});

test("nor is one that failed given a later job's pull of the same image", async () => {
  const failed = job("failed", { completionTime: LONG_AGO, failedNodes: ["n"], message: "all nodes have finished" });
  const pulling = node({
    spec: { images: { web: { tags: [{ tag: "v2" }] } } },
    status: { imageStatuses: { web: { tags: [{ tag: "v2", phase: "Pulling", startTime: timestamp(Date.now()) }] } } },
  });
  expect(await causesIn([failed, job("running"), pulling])).toEqual([
    "the pull failed on 1 nodes: all nodes have finished",
  ]);
});

test.for([
  ["Asia/Shanghai", undefined, "T19:00:00Z"],
  ["Asia/Shanghai", "Asia/Tokyo", "T18:00:00Z"],
  [undefined, undefined, "T03:00:00Z"],
])("under a manager in %s, a cron job with the zone %s runs at %s", async ([managers, timeZone, time]) => {
  vi.stubEnv("TZ", managers);
  const published = managers ? publication(assumedSettings()) : {};
  vi.stubEnv("TZ", "America/Los_Angeles");
  const cron = {
    // It has not missed a run.
    metadata: meta("nightly", { creationTimestamp: timestamp(Date.now() + 3_600_000) }),
    spec: { schedule: "0 3 * * *", timeZone, template: { jobTemplate: {} } },
  };
  expect(await causesIn([[ADVANCED_CRON_JOBS, cron]], published)).toEqual([expect.stringContaining(time)]);
});
