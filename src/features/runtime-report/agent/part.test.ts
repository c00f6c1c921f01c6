import { expect, test } from "vitest";
import { ANNOTATION } from "#api/keys";
import { timestamp } from "#kube/objects";
import { envHash, impliedEnvHash, plainHashes } from "#workload/in-place/runtime-report";
import { meta, NOW } from "../../../../test/support/unit/plans.ts";
import { readEnv } from "./env.ts";
import { needsNewEnv } from "./part.ts";

const container = {
  name: "app",
  image: "web:v2",
  env: [{ name: "TIER", valueFrom: { fieldRef: { fieldPath: "metadata.labels['tier']" } } }],
};

test("a container with no such variables has OpenKruise's hash", () => expect(envHash([], () => "")).toBe(86_995_377));

test.for([
  ["an update has changed its label", {}, true],
  ["the label was edited by hand", { gate: "True" }, false],
  ["it has the new value", { runsWith: "new" }, false],
  ["the kubelet is about to restart it for its image", { image: "web:v1" }, false],
  ["it came back with the new image and the old value", { image: "web:v1", startedAt: NOW + 5000 }, true],
])("when %s", ([, { gate = "False", runsWith = "old", image = "web:v2", startedAt = 0 }, expected]) => {
  const state = { revision: "r", updateTimestamp: timestamp(NOW), lastContainerStatuses: { app: { imageID: "x" } } };
  const metadata = meta("p", {
    labels: { tier: "new" },
    annotations: { [ANNOTATION.inPlaceState]: JSON.stringify(state) },
  });
  const pod = {
    metadata,
    spec: { containers: [container] },
    status: { conditions: [{ type: "InPlaceUpdateReady", status: gate }] },
  };
  const hashes = { extractedEnvFromMetadataHash: impliedEnvHash(container, { labels: { tier: runsWith } }) };
  const live = { state: "running", startedAt, hash: plainHashes({ ...container, image })[0] };
  expect(needsNewEnv(pod, { name: "app", hashes }, live)).toBe(expected);
});

test("an image without env is read through cat, and one with neither says so", async () => {
  const having = (program) => ({
    exec: async ({ command }) => ({
      exitCode: command[0] === program ? 0 : 127,
      stdout: Buffer.from("A=x=1\ny\0B=\0"),
    }),
  });
  expect((await readEnv(having("cat"), "c")).get("A")).toBe("x=1\ny");
  expect(await readEnv(having("sh"), "c")).toBe("env exited with 127; cat exited with 127");
});
