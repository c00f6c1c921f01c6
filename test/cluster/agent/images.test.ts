import { describe, expect } from "vitest";
import { IMAGE_LIST_PULL_JOBS, IMAGE_PULL_JOBS } from "#api/images/schema";
import { AGENT_CONFIG_NAMESPACE, COPY } from "#api/images/secrets";
import { SECRETS } from "#kube/resource";
import { eventually, Namespace, ownSandboxTest } from "../../support/cluster.ts";
import { converged, running, setImage, setRolling } from "../../support/kinds/cloneset.ts";
import { dockerConfig, ended, nodeImage, pullJob, pullSecret } from "../../support/kinds/images.ts";

// A NodeImage belongs to the whole cluster, and other files' workloads pull the example's images ahead.
const test = ownSandboxTest();
const NODES = { names: ["node-1", "node-2", "node-3"] };
const copies = async (ns) =>
  (await ns.client.list(SECRETS, { namespace: AGENT_CONFIG_NAMESPACE })).filter(
    ({ metadata }) => metadata.annotations?.[COPY.source] === `${ns.name}/login`,
  );

describe.concurrent("image pulls", () => {
  test("the example pulls on every node, and deleting a job releases its tags", async ({ ns }) => {
    await ns.kubectl(["apply", "-f", "examples/image-pull.yaml"]);
    const status = await ended(ns, "web-v2");
    expect(status).toMatchObject({ succeeded: status.desired, failed: 0, message: "all nodes have finished" });
    expect((await nodeImage(ns)).status.imageStatuses.nginx.tags).toMatchObject([
      { tag: "1.27", phase: "Succeeded", progress: 100, imageID: expect.stringMatching(/^nginx@sha256:/) },
    ]);
    await eventually(async () =>
      expect((await ns.get(IMAGE_LIST_PULL_JOBS, "base-images")).status).toMatchObject({ desired: 2, succeeded: 2 }),
    );
    await ns.kubectl(["delete", "-f", "examples/image-pull.yaml"]);
    await eventually(async () => expect(JSON.stringify(await nodeImage(ns))).not.toMatch(/"(nginx|alpine)"/));
  });

  test("fifty jobs that start together all end, and no entry is lost", async ({ ns }) => {
    const tags = Array.from({ length: 50 }, (_, i) => `v${i + 10}`);
    await Promise.all(tags.map((tag) => pullJob(ns, tag, `${ns.name}:${tag}`, { selector: { names: ["node-2"] } })));
    for (const tag of tags) expect(await ended(ns, tag)).toMatchObject({ desired: 1, succeeded: 1 });
    expect((await nodeImage(ns, "node-2")).spec.images[ns.name].tags.map(({ tag }) => tag)).toEqual(tags);
  });

  test("a list job names the image that is missing, and ends by its TTL", async ({ ns }) => {
    const images = [`${ns.name}:v1`, `${ns.name}:missing`];
    const spec = { images, selector: NODES, pullPolicy: { backoffLimit: 0 }, completionPolicy: {} };
    await ns.create(IMAGE_LIST_PULL_JOBS, { metadata: { name: "list" }, spec });
    const status = await ended(ns, "list", IMAGE_LIST_PULL_JOBS);
    expect(status).toMatchObject({ completed: 2, succeeded: 1, failedImageStatuses: [{ name: images[1] }] });
    expect((await ended(ns, status.failedImageStatuses[0].imagePullJob)).failedNodes).toEqual(NODES.names);
    await ns.event("PullImageFailed", "not found");
    await ns.patch(IMAGE_LIST_PULL_JOBS, "list", { spec: { completionPolicy: { ttlSecondsAfterFinished: 0 } } });
    await eventually(async () => expect(await ns.list(IMAGE_LIST_PULL_JOBS)).toEqual([]));
  });

  test("a pull that hangs blocks no other, and is cancelled at the job's deadline", async ({ ns }) => {
    const limits = { pullPolicy: { timeoutSeconds: 3 }, completionPolicy: { activeDeadlineSeconds: 3 } };
    await pullJob(ns, "forever", `${ns.name}/a:stuck`, { selector: NODES });
    await pullJob(ns, "late", `${ns.name}/b:stuck`, { selector: NODES, parallelism: 1, ...limits });
    await pullJob(ns, "quick", `${ns.name}/a:v1`, { selector: NODES });
    expect(await ended(ns, "quick")).toMatchObject({ succeeded: 3 });
    expect(await ended(ns, "late")).toMatchObject({
      failed: 3,
      message: expect.stringContaining("activeDeadlineSeconds has passed"),
    });
    expect((await ns.get(IMAGE_PULL_JOBS, "forever")).status.completionTime).toBeUndefined();
    await ns.kubectl(["delete", "imagepulljob", "forever"]);
  });

  test("a Secret serves its own job only, follows its source, and goes with the job", async ({ ns }) => {
    const [mine, other] = [`registry.test/${ns.name}`, await Namespace.create(ns.layout)];
    await pullSecret(ns, "registry.test", "first");
    await pullJob(ns, "holder", `${mine}:stuck`, { selector: NODES, pullSecrets: ["login"] });
    await eventually(async () => expect((await nodeImage(ns)).spec.images[mine].pullSecrets).toHaveLength(1));
    await pullJob(other, "thief", `${mine}:private`, { selector: NODES, pullSecrets: ["login"] });
    expect(await ended(other, "thief")).toMatchObject({ failed: 3 });
    await other.event("MissingPullSecret", "login");
    await other.close();
    await pullJob(ns, "owner", `${mine}:private`, { selector: NODES, pullSecrets: ["login"] });
    expect(await ended(ns, "owner")).toMatchObject({ succeeded: 3 });

    const data = dockerConfig("registry.test", "second");
    await ns.patch(SECRETS, "login", { data });
    await eventually(async () => expect(await copies(ns)).toMatchObject([{ data }]));
    await ns.kubectl(["delete", "imagepulljob", "holder"]);
    expect(await copies(ns)).toEqual([]);
    await eventually(async () => expect((await nodeImage(ns)).spec.images[mine].pullSecrets).toBeUndefined());
  });

  test("a bad job is refused by field, and pullSecrets cannot change", async ({ ns }) => {
    await expect(pullJob(ns, "bad", "UPPER:case", { parallelism: "10%" })).rejects.toMatchObject({
      code: 400,
      message: expect.stringMatching(/spec\.image.*spec\.parallelism/),
    });
    await pullJob(ns, "paused", "web:v1", { parallelism: 0 });
    const edit = ns.patch(IMAGE_PULL_JOBS, "paused", { spec: { pullSecrets: ["login"] } });
    await expect(edit).rejects.toMatchObject({ code: 403 });
  });

  test("a CloneSet pulls its next image ahead, and removes the job afterwards", async ({ ns }) => {
    await running(ns, { replicas: 4, rolling: { paused: true } });
    await setImage(ns, `${ns.name}:v2`);
    await eventually(async () => {
      const [{ spec, status }] = await ns.list(IMAGE_PULL_JOBS);
      const nodes = new Set((await ns.pods()).map((pod) => pod.spec.nodeName));
      expect([spec.image, status.succeeded]).toEqual([`${ns.name}:v2`, nodes.size]);
    });
    await setRolling(ns, { paused: false });
    await converged(ns);
    await eventually(async () => expect(await ns.list(IMAGE_PULL_JOBS)).toEqual([]));
  });
});
