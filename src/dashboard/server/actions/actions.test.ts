import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { HOLD } from "#api/rollout/keys";
import { ROLLOUTS } from "#api/rollout/schema";
import { Client } from "#kube/client/client";
import { mergePatch } from "#kube/patch";
import { controllerReference, pathOf, REVISIONS } from "#kube/resource";
import { systemClock } from "#kube/time";
import { meta, viewOf } from "../../../../test/support/unit/plans.ts";
import { Actions } from "./actions.ts";
import { commandLine } from "./commands.ts";

const RELEASE = { kind: "rollout", namespace: "shop", name: "web" };
const SET = { ...RELEASE, kind: "cloneset" };
const template = (tag) => ({
  metadata: { labels: { app: "web" } },
  spec: { containers: [{ name: "app", image: `web:${tag}` }] },
});

function held(hold) {
  const record = { id: "h1", style: "partition", since: "", rollout: "web", stable: "v1", own: {}, held: {}, ...hold };
  return { metadata: { labels: { [HOLD]: record.id }, annotations: { [HOLD]: JSON.stringify(record) } } };
}

const progress = (canaryStatus) => ({ status: { canaryStatus } });

/** A CloneSet on v2. With `released`, its Rollout waits at step 1. `beforeWrite` plays an outsider. */
function cluster({ released = true, readOnly = false, denied = () => false } = {}) {
  const set = {
    metadata: meta("web"),
    spec: { replicas: 4, selector: { matchLabels: { app: "web" } }, template: template("v2") },
  };
  const canaryStatus = {
    holdID: "h1",
    canaryRevision: "v2",
    podTemplateHash: "v2",
    currentStepIndex: 1,
    currentStepState: "StepPaused",
  };
  const rollout = {
    metadata: meta("web", { uid: "uid-rollout" }),
    spec: {
      workloadRef: { apiVersion: "apps.kruise.io/v1beta1", kind: "CloneSet", name: "web" },
      strategy: { canary: { steps: [{ replicas: 1 }, { replicas: 2 }] } },
    },
    status: {
      phase: "Progressing",
      message: "it waits",
      conditions: [{ type: "Progressing", reason: "InRolling" }],
      canaryStatus,
    },
  };
  const it = {
    set: released ? mergePatch(set, held()) : set,
    rollout: released ? rollout : undefined,
    tags: ["v1", "v2"],
    sent: [],
    stored: [],
  };
  it.edit = (which, patch) => {
    const resourceVersion = String(Number(it[which].metadata.resourceVersion) + 1);
    it[which] = mergePatch(mergePatch(it[which], patch), { metadata: { resourceVersion } });
  };
  const revision = (tag, i) => ({
    metadata: meta(`web-${tag}`, { labels: { app: "web" }, ownerReferences: [controllerReference(CLONESETS, set)] }),
    revision: i + 1,
    data: { spec: { template: template(tag) } },
  });
  const list = (items) => ({ code: 200, body: { metadata: {}, items } });
  async function send(request) {
    const { method, path, body } = request;
    it.sent.push(request);
    if (path.endsWith("/selfsubjectaccessreviews"))
      return { code: 201, body: { status: { allowed: !denied(body.spec.resourceAttributes) } } };
    if (path === pathOf(REVISIONS, { namespace: "shop" })) return list(it.tags.map(revision));
    if (path === pathOf(ROLLOUTS, { namespace: "shop" })) return list(it.rollout ? [it.rollout] : []);
    const which = path.includes("/rollouts/") ? "rollout" : "set";
    if (method === "GET") return it[which] ? { code: 200, body: it[which] } : { code: 404, body: {} };
    it.beforeWrite?.();
    it.beforeWrite = undefined;
    if (body.metadata.resourceVersion !== it[which].metadata.resourceVersion) return { code: 409, body: {} };
    it.stored.push(path);
    it.edit(which, body);
    return { code: 200, body: it[which] };
  }
  const actions = new Actions({
    client: new Client({ send }, systemClock),
    signal: new AbortController().signal,
    readOnly,
  });
  const view = () =>
    viewOf([
      [ROLLOUTS, it.rollout ? [it.rollout] : []],
      [CLONESETS, it.set ? [it.set] : []],
    ]);
  const offer = (target = RELEASE) => actions.offer(target, view());
  const reasons = async (target) =>
    Object.fromEntries(
      (await offer(target)).actions.map(({ name, disabled }) => [
        name,
        disabled && `${disabled.reason}: ${disabled.message}`,
      ]),
    );
  return Object.assign(it, { actions, offer, reasons });
}

test("what makes no sense is disabled in the command's words", async () => {
  const { reasons, edit } = cluster();
  expect(await reasons()).toEqual({
    ...{ approve: undefined, pause: undefined, promote: undefined, abort: undefined, undo: undefined },
    resume: "Refused: Rollout web is not paused",
    retry: "Refused: Rollout web has no rolled-back release: it waits",
    restart: expect.stringContaining("Refused: CloneSet web is in a release"),
  });
  edit("rollout", progress({ currentStepState: "StepReady" }));
  expect((await reasons()).approve).toBe("Refused: Step 1 of Rollout web is approved already.");
  expect(Object.keys(await reasons(SET))).toEqual(["pause", "resume", "undo", "restart"]);
  expect(await reasons({ ...SET, kind: "sidecarset" })).toEqual({});
});

test("a Rollout whose workload is gone can only be paused", async () => {
  const it = cluster();
  it.set = undefined;
  const { pause, approve, restart } = await it.reasons();
  expect([pause, approve, restart]).toEqual([undefined, "Refused: CloneSet web was not found", approve]);
});

test("each action is reviewed for the right that its write needs, and the page's next look asks nothing", async () => {
  const { reasons, sent } = cluster({ denied: ({ subresource }) => subresource === "status" });
  const right = 'Forbidden: you may not patch rollouts.rollouts.kruise.io/status "web" in namespace shop';
  expect(await reasons()).toMatchObject({
    approve: right,
    promote: right,
    abort: right,
    pause: undefined,
    undo: undefined,
  });
  const asked = sent.flatMap(({ body }) => body?.spec.resourceAttributes ?? []);
  expect(
    asked.map(({ verb, resource, subresource = "", name = "" }) => [verb, resource, subresource, name].join()),
  ).toEqual([
    "patch,rollouts,status,web",
    "patch,rollouts,,web",
    "patch,clonesets,,web",
    "create,containerrecreaterequests,,",
  ]);
  sent.length = 0;
  await reasons();
  expect(sent).toEqual([]);
});

test("read-only offers nothing and takes nothing", async () => {
  const { actions, offer, sent } = cluster({ readOnly: true });
  const { actions: offered, seen } = await offer();
  expect(offered.map(({ disabled }) => disabled.reason)).toEqual(Array(8).fill("ReadOnly"));
  await expect(actions.take({ target: RELEASE, action: "approve", seen })).rejects.toMatchObject({
    reason: "ReadOnly",
  });
  expect(sent).toEqual([]);
});

test.for([
  ["the step", "rollout", progress({ currentStepIndex: 2 })],
  ["whether it waits", "rollout", progress({ currentStepState: "StepUpgrade" })],
  ["a promotion", "rollout", progress({ promoteFull: true })],
  ["the steps", "rollout", { spec: { strategy: { canary: { steps: [{ replicas: 1 }, { replicas: "100%" }] } } } }],
  ["a pause", "rollout", { spec: { strategy: { paused: true } } }],
  ["another Rollout", "rollout", { metadata: { uid: "other" } }],
  ["another workload", "set", { metadata: { uid: "other" } }],
  ["the template", "set", { spec: { template: template("v3") } }],
  ["another attempt", "set", held({ id: "h2" })],
  ["a rollback", "set", held({ rejected: { from: "v2", reason: "Aborted", message: "" } })],
])("an action is refused after a change of %s", async ([, which, patch]) => {
  const { actions, offer, edit, stored } = cluster();
  const request = { target: RELEASE, action: "abort", seen: (await offer()).seen };
  edit(which, patch);
  await expect(actions.take(request)).rejects.toMatchObject({ reason: "MovedOn" });
  await expect(actions.forecast(request)).rejects.toMatchObject({ reason: "MovedOn" });
  expect(stored).toEqual([]);
});

test.for([
  ["readiness", "rollout", progress({ canaryReadyReplicas: 0, unhealthy: true, lastUpdateTime: "later" })],
  ["messages", "rollout", { status: { message: "other", observedGeneration: 7 } }],
  [
    "replicas",
    "set",
    { metadata: { generation: 2 }, spec: { replicas: 9, updateStrategy: { rollingUpdate: { partition: 8 } } } },
  ],
  ["the hold's progress", "set", held({ size: 1, step: 1, moving: ["web-1"] })],
])("a change of %s is no moving on", async ([, which, patch]) => {
  const { offer, edit } = cluster();
  const { seen } = await offer();
  edit(which, patch);
  expect((await offer()).seen).toBe(seen);
});

test("a release that moves on between the check and the write is not approved", async () => {
  const it = cluster();
  const request = { target: RELEASE, action: "approve", seen: (await it.offer()).seen };
  it.beforeWrite = () => it.edit("rollout", progress({ currentStepIndex: 2 }));
  await expect(it.actions.take(request)).rejects.toMatchObject({ reason: "MovedOn" });
  expect(it.stored).toEqual([]);
});

test("a conflict with a mere status update is tried again", async () => {
  const it = cluster();
  const request = { target: RELEASE, action: "approve", seen: (await it.offer()).seen };
  it.beforeWrite = () => it.edit("rollout", { status: { message: "other" } });
  expect(await it.actions.take(request)).toEqual({ message: "Step 1 of Rollout web is approved." });
  expect(it.rollout.status.canaryStatus.currentStepState).toBe("StepReady");
});

test("an undo is refused if it would go elsewhere, although the template is the same again", async () => {
  const it = cluster({ released: false });
  const request = { target: SET, action: "undo", seen: (await it.offer(SET)).seen };
  it.tags = ["v1", "v3", "v2"];
  await expect(it.actions.take(request)).rejects.toMatchObject({ reason: "MovedOn" });
  await it.actions.take({ ...request, seen: (await it.offer(SET)).seen });
  expect(it.set.spec.template).toEqual(template("v3"));
});

test.for([{ name: "web/status" }, { namespace: "shop/clonesets/web" }, { namespace: "" }, { kind: "secret" }])(
  "%o reaches no path",
  async (odd) => {
    const { actions, sent } = cluster();
    await expect(actions.take({ target: { ...SET, ...odd }, action: "pause", seen: "" })).rejects.toThrow(
      /may not contain|has no action/,
    );
    expect(sent).toEqual([]);
  },
);

test("a shell reads a command line as the same words", () => {
  const words = ["a b", "it's", "$HOME", "", "~", "*", "arn:aws:eks/x@y", "`id`;\n"];
  const printed = execFileSync("sh", ["-c", `printf '%s|' ${commandLine(words)}`], { encoding: "utf8" });
  expect(printed).toBe(`${words.join("|")}|`);
});

test("a disabled Rollout is not paused, and a workload in mid-update is not restarted", async () => {
  const it = cluster();
  it.edit("rollout", { spec: { disabled: true } });
  expect((await it.reasons()).pause).toContain("is disabled, so it holds nothing back");
  const plain = cluster({ released: false });
  plain.edit("set", { status: { observedGeneration: 1, replicas: 4, updatedReplicas: 1 } });
  expect((await plain.reasons(SET)).restart).toContain("is being updated");
});
