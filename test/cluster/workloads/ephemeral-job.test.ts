import { readFile } from "node:fs/promises";
import { expect } from "vitest";
import { EPHEMERAL_JOBS } from "#api/ephemeral-job/schema";
import { PODS } from "#kube/resource";
import { clusterTest, condition, eventually, isReady, names } from "../../support/cluster.ts";
import { handle } from "../../support/kinds/advanced.ts";
import { ephemeralJob } from "../../support/kinds/ephemeral-job.ts";
import { succeeds, trimtab } from "../../support/run.ts";
import { explains } from "../../support/why.ts";

const test = clusterTest.concurrent;
const cli = (ns, args, input) => trimtab([...args, `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name], { input });
const added = (pod) => (pod.spec.ephemeralContainers ?? []).map(({ name }) => name);
const isBusy = (pod) => added(pod).length > 0 && !pod.status.ephemeralContainerStatuses?.[0].state.terminated;

async function startPods(ns, skip, ...specs) {
  skip(!ns.server.ephemeralContainers, "the server has no ephemeral containers");
  for (const [i, spec] of specs.entries()) {
    const metadata = { name: `web-${i}`, labels: { app: "web" } };
    await ns.create(PODS, { metadata, spec: { containers: [{ name: "app", image: "web:v1" }], ...spec } });
  }
  await eventually(async () => expect((await ns.pods()).every(isReady)).toBe(true));
}

test("examples/ephemeral-job.yaml serves two pods, one at a time, and goes after its TTL", async ({ ns, skip }) => {
  await startPods(ns, skip);
  const states = await ns.record();
  const [workload] = (await readFile("examples/ephemeral-job.yaml", "utf8")).split("---");
  await ns.kubectl(["apply", "-f", "-"], workload);
  await eventually(async () => expect(await ns.pods()).toHaveLength(3));
  await ns.kubectl(["apply", "-f", "examples/ephemeral-job.yaml"]);
  const job = handle(ns, EPHEMERAL_JOBS, "inspect");
  const done = await job.reaches({ phase: "Succeeded", match: 2, succeeded: 2, failed: 0, running: 0, waiting: 0 });
  await ns.kubectl(["wait", "ejob/inspect", "--for=condition=JobSucceeded"]);
  expect(done.metadata.finalizers).toBeUndefined();
  const served = (await ns.pods()).filter((pod) => added(pod).length > 0);
  const env = [{ name: "KRUISE_EJOB_ID", value: done.metadata.uid }];
  expect(served.map(({ spec }) => spec.ephemeralContainers)).toMatchObject([[{ env }], [{ env }]]);
  expect(Math.max(...(await states()).map((pods) => pods.filter(isBusy).length))).toBe(1);
  expect(await succeeds(cli(ns, ["status", "ejob/inspect"]))).toMatch(/2\/2 succeeded\nThe job has succeeded/);
  await job.edit({ ttlSecondsAfterFinished: 0 });
  await eventually(async () => expect(await ns.list(EPHEMERAL_JOBS)).toEqual([]));
});

test("a pod that refuses the containers fails the job and holds up no other", async ({ ns, skip }) => {
  const volumes = [{ name: "data", emptyDir: {} }];
  await startPods(ns, skip, {}, { volumes }, { volumes }, { volumes });
  const debug = (pod, name) => ns.kubectl(["debug", pod, "--image=shell:v1", "-c", name, "--profile=baseline"]);
  await Promise.all([debug("web-2", "zsh"), debug("web-3", "probe")]);
  const manifest = ephemeralJob({ replicas: 9, container: { volumeMounts: [{ name: "data", mountPath: "/data" }] } });
  const forecast = (await cli(ns, ["plan", "-f", "-"], JSON.stringify(manifest))).stdout;
  expect(forecast).toMatch(/Adds probe \(tool:v1\) to 3 of the pods, 1 at a time.*\n.*Left out.*web-3/);
  await ns.create(EPHEMERAL_JOBS, manifest);
  const job = await handle(ns, EPHEMERAL_JOBS).reaches({ phase: "Failed", match: 3, succeeded: 2, failed: 1 });
  expect(condition(job, "JobFailed").message).toMatch(/^pod web-0 refused the containers: .*Not found: "data"/);
  expect((await ns.pods()).map((pod) => added(pod).sort())).toEqual([[], ["probe"], ["probe", "zsh"], ["probe"]]);
  await ns.event("CreateFailed", "web-0");
  await explains(ns, EPHEMERAL_JOBS, "EphemeralJob:CreateFailed", "web-0");
});

test("an image that never pulls reaches one pod, and the job ends at its progress deadline", async ({ ns, skip }) => {
  await startPods(ns, skip, {}, {});
  await ns.create(EPHEMERAL_JOBS, ephemeralJob({ container: { image: "tool:missing" } }));
  await eventually(async () =>
    expect((await cli(ns, ["why", "ejob/web"])).stdout).toMatch(
      /1 more must wait.*web-0 \(ImagePullBackOff\).*correct the image/s,
    ),
  );
  await ns.kubectl(["annotate", "ejob/web", "trimtab.io/progress-deadline-seconds=1"]);
  const job = await handle(ns, EPHEMERAL_JOBS).reaches({ phase: "Failed", waiting: 1 });
  expect(condition(job, "JobFailed")).toMatchObject({
    reason: "ProgressDeadlineExceeded",
    message: expect.stringContaining("ImagePullBackOff"),
  });
  expect(names((await ns.pods()).filter(isBusy))).toEqual(["web-0"]);
});

test("only a user who may add ephemeral containers may run a job, and the edit role may not write one", async ({
  ns,
  skip,
}) => {
  await startPods(ns, skip);
  const grant = async (name, ...rule) => {
    await ns.kubectl(["create", "role", name, ...rule]);
    await ns.kubectl(["create", "rolebinding", name, `--role=${name}`, "--user=dev"]);
  };
  const as = (user, args, input) => ns.tryKubectl([...args, `--as=${user}`], input);
  const create = (user) => as(user, ["create", "-f", "-"], ephemeralJob({ name: user }));
  await ns.kubectl(["create", "rolebinding", "admin", "--clusterrole=admin", "--user=owner"]);
  await eventually(() => succeeds(as("owner", ["get", "ejob"])));
  expect((await create("owner")).stderr).toContain('cannot create resource "ephemeraljobs"');
  await grant("jobs", "--verb=*", "--resource=ephemeraljobs");
  await eventually(async () =>
    expect((await create("dev")).stderr).toContain("dev may not patch pods/ephemeralcontainers"),
  );
  await ns.create(EPHEMERAL_JOBS, ephemeralJob());
  const edit = (spec) => as("dev", ["patch", "ejob/web", "--type=merge", "-p", JSON.stringify({ spec })]);
  await succeeds(edit({ paused: true }));
  for (const spec of [{ paused: false }, { selector: { matchLabels: { app: "db" } } }])
    expect((await edit(spec)).stderr).toContain("dev may not patch");
  await grant("debug", "--verb=patch", "--resource=pods/ephemeralcontainers");
  await eventually(() => succeeds(create("dev")));
});

test("the server judges the containers, under the job's field names", async ({ ns, skip }) => {
  await startPods(ns, skip);
  const container = { env: [{ name: "A", value: "1", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }] };
  await expect(ns.create(EPHEMERAL_JOBS, ephemeralJob({ container }))).rejects.toMatchObject({
    code: 422,
    message: expect.stringContaining("spec.template.ephemeralContainers[0].env[0].valueFrom: Invalid value"),
  });
});
