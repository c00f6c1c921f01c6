import { expect, test } from "vitest";
import { ephemeralJobKind } from "#api/ephemeral-job/schema";
import { jsonCopy } from "#kube/json";
import { timestamp } from "#kube/objects";
import { PODS } from "#kube/resource";
import { ephemeralJob } from "../../../test/support/kinds/ephemeral-job.ts";
import { contextOf, LONG_AGO, meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { EPHEMERAL_JOB_WEBHOOKS } from "./admission.ts";
import { planJob } from "./plan.ts";

const RUN = { "trimtab.io/run": "true" };
const STATES = {
  new: undefined,
  pulling: { waiting: "ImagePullBackOff" },
  runs: { running: true },
  ok: { exitCode: 0 },
  exit: { exitCode: 2 },
  unrunnable: { waiting: "RunContainerError" },
  foreign: { job: undefined, running: true },
};

function jobOf({ status, metadata, ...spec } = {}) {
  return { ...ephemeralJob(spec), metadata: meta("web", { annotations: RUN, ...metadata }), status };
}

function plan(job, states = [], context = {}) {
  const pods = states.map((state, i) => ({
    ...podOf(`web-${i}`, { labels: { app: "web" } }),
    ephemeral: STATES[state] && [{ name: "probe", job: "uid-web", ...STATES[state] }],
  }));
  return planJob(job, contextOf({ view: viewOf([[PODS, pods]]), ...context }));
}

const servedBy = ({ actions = [] }) => actions.map(({ subject }) => subject);
const reasonOf = ({ status }, type) => status.conditions.find((each) => each.type === type)?.reason;

test.for([
  [[], {}, "Waiting", []],
  [["new", "new"], {}, "Waiting", ["web-0"]],
  [["pulling", "new"], {}, "Waiting", []],
  [["runs", "new", "new"], { parallelism: 2 }, "Running", ["web-1"]],
  [["ok", "exit", "new"], {}, "Running", ["web-2"]],
  [["ok", "exit"], {}, "Failed", []],
  [["unrunnable", "ok"], {}, "Failed", []],
  [["ok", "ok"], { replicas: 5 }, "Succeeded", []],
  [["new", "ok"], { replicas: 1 }, "Succeeded", []],
  [["foreign", "new"], { replicas: 1 }, "Waiting", ["web-1"]],
  [["new"], { replicas: 0 }, "Succeeded", []],
  [["new"], { paused: true }, "Paused", []],
  [["new"], { parallelism: 0 }, "Paused", []],
  [["new"], { selector: {} }, "Error", []],
  [["new"], { template: { ephemeralContainers: [] } }, "Error", []],
  [["new"], { template: { ephemeralContainers: "sh" } }, "Error", []],
])("pods %j under %j: the job is %s, and serves %j", ([states, spec, phase, served]) => {
  const planned = plan(jobOf(spec), states);
  expect([planned.status.phase, servedBy(planned)]).toEqual([phase, served]);
  expect(Boolean(planned.status.completionTime)).toBe(["Succeeded", "Failed", "Error"].includes(phase));
});

test("a job that was stored unchecked adds nothing and does not expire, and starts its clock when it is confirmed", () => {
  const old = jobOf({
    metadata: { annotations: {} },
    activeDeadlineSeconds: 60,
    status: { phase: "Running", startTime: LONG_AGO },
  });
  const asleep = plan(old, ["ok", "new"]);
  expect([asleep.actions, asleep.status.completionTime, reasonOf(asleep, "Stalled")]).toEqual([
    undefined,
    undefined,
    "NotConfirmed",
  ]);
  const woken = plan({ ...old, metadata: meta("web", { annotations: RUN }), status: asleep.status }, ["ok", "new"]);
  expect([servedBy(woken), woken.status.startTime]).toEqual([["web-1"], timestamp(NOW)]);
});

test("OpenKruise's finalizer is removed, also from a job that is asleep or being deleted", () => {
  const finalizers = ["apps.kruise.io/ephemeralcontainers-cleanup", "example.com/other"];
  for (const metadata of [{ annotations: {} }, { deletionTimestamp: LONG_AGO }])
    expect(plan(jobOf({ metadata: { finalizers, ...metadata } }), ["new"]).actions).toMatchObject([
      { writes: [{ patch: { metadata: { finalizers: ["example.com/other"] } } }] },
    ]);
});

test.for([
  [[], {}, 601, "ProgressDeadlineExceeded"],
  [["pulling"], {}, 601, "ProgressDeadlineExceeded"],
  [["runs"], {}, 86_401, "DeadlineExceeded"],
  [["runs"], { activeDeadlineSeconds: 30 }, 31, "DeadlineExceeded"],
  [[], { activeDeadlineSeconds: 7200 }, 7201, "DeadlineExceeded"],
])("pods %j under %j end the job after %i s", ([states, spec, seconds, reason]) => {
  const { status } = plan(jobOf(spec), states);
  const at = (elapsed) => plan(jobOf({ ...spec, status }), states, { now: NOW + elapsed * 1000 });
  expect(at(seconds - 1).status.completionTime).toBeUndefined();
  expect([at(seconds).status.phase, reasonOf(at(seconds), "JobFailed")]).toEqual(["Failed", reason]);
});

test("a pod that goes keeps its place among replicas, even if it was never seen with the containers", () => {
  const { status } = plan(jobOf({ replicas: 1 }), ["new", "new"]);
  const others = [podOf("web-1", { labels: { app: "web" } })];
  const after = (stored) =>
    planJob(jobOf({ replicas: 1, status: stored }), contextOf({ view: viewOf([[PODS, others]]) }));
  expect([servedBy(after(status)), after(status).status]).toMatchObject([[], { phase: "Failed", match: 1, failed: 1 }]);
  expect(after({ servedPods: { "uid-web-0": "Succeeded" } }).status).toMatchObject({
    phase: "Succeeded",
    succeeded: 1,
  });
});

test("a failure still counts once its pod has gone", () => {
  const { status } = plan(jobOf(), ["ok", "runs", "exit"]);
  expect(plan(jobOf({ status }), ["ok", "ok"]).status).toMatchObject({ phase: "Failed", failed: 1 });
});

test("a pod that does not run goes last", () => {
  const pods = ["Pending", "Running"].map((phase, i) => podOf(`web-${i}`, { labels: { app: "web" }, phase }));
  expect(servedBy(planJob(jobOf(), contextOf({ view: viewOf([[PODS, pods]]) })))).toEqual(["web-1"]);
});

test("a long pause does not use up the default deadline", () => {
  const { status } = plan(jobOf({ paused: true }), ["new"]);
  expect(servedBy(plan(jobOf({ status }), ["new"], { now: NOW + 7 * 86_400_000 }))).toEqual(["web-0"]);
});

test.for([
  [true, 10],
  [false, 120],
])("a pod goes last once its write fails (refused: %s), and has failed after %i s", ([refused, seconds]) => {
  const [{ type }] = plan(jobOf(), ["new"]).actions;
  const failures = [{ type, subject: "web-0", message: "no", refused }];
  const first = plan(jobOf(), ["new", "new"], { failures });
  expect(servedBy(first)).toEqual(["web-1"]);
  const at = (elapsed) => plan(jobOf({ status: first.status }), ["new", "ok"], { failures, now: NOW + elapsed * 1000 });
  expect(servedBy(at(seconds - 1))).toEqual(["web-0"]);
  expect(at(seconds).status).toMatchObject({ phase: "Failed", failed: 1, succeeded: 1 });
});

test("once 100 pods have refused, the job ends without trying the rest", () => {
  const refusals = Array.from({ length: 100 }, (_, i) => ({
    uid: `uid-web-${i}`,
    message: "no",
    since: LONG_AGO,
    final: true,
  }));
  const planned = plan(jobOf({ status: { refusals } }), Array(150).fill("new"));
  expect([planned.status.phase, planned.status.failed, servedBy(planned)]).toEqual(["Failed", 100, []]);
});

test("an ended job is frozen, and is deleted after 30 minutes", () => {
  const { status } = plan(jobOf(), ["ok"]);
  const at = (seconds) => plan(jobOf({ status }), ["ok", "new"], { now: NOW + seconds * 1000 });
  expect([jsonCopy(at(1800).status), servedBy(at(1800))]).toEqual([jsonCopy(status), []]);
  expect(at(1801).actions).toMatchObject([{ writes: [{ verb: "delete" }] }]);
});

function admit(object, oldObject, context) {
  const { group, version, plural } = ephemeralJobKind.resource;
  const view = viewOf([], () => ({ code: 201, body: {} }));
  const review = (hook, written) =>
    hook.review(
      { resource: { group, version, resource: plural }, object: written, oldObject },
      contextOf({ view, ...context }),
    );
  const stored = review(EPHEMERAL_JOB_WEBHOOKS[0], object).object ?? object;
  return { stored, ...review(EPHEMERAL_JOB_WEBHOOKS[1], stored) };
}

test.for([
  [{ selector: {} }, "spec.selector: Invalid value"],
  [{ parallelism: -1 }, "spec.parallelism: Invalid value"],
  [{ template: { ephemeralContainers: [] } }, "spec.template.ephemeralContainers: Required value"],
  [{ container: { ports: [{ containerPort: 80 }] } }, "[0].ports: Forbidden"],
  [{ container: { resources: { limits: { cpu: "1" } } } }, "[0].resources: Forbidden"],
  [{ container: { lifecycle: { preStop: { sleep: { seconds: 1 } } } } }, "[0].lifecycle: Forbidden"],
  [
    { container: { volumeMounts: [{ name: "a", mountPath: "/a", subPath: "b" }] } },
    "volumeMounts[0].subPath: Forbidden",
  ],
  [{ container: { env: [{ name: "KRUISE_EJOB_ID", value: "x" }] } }, "[0].env[0]: Forbidden"],
  [{ template: { ephemeralContainers: Array(2).fill({ name: "a", image: "a" }) } }, "[1]: Duplicate value"],
])("%j is refused", ([spec, message]) => {
  expect(admit(ephemeralJob(spec)).refusal).toMatchObject({ code: 422, message: expect.stringContaining(message) });
});

test("a new job gets the defaults and the mark, and is refused by a server that has no ephemeral containers", () => {
  const { stored, refusal } = admit(ephemeralJob({ container: { resources: {} } }));
  expect([refusal, stored.metadata.annotations]).toEqual([undefined, RUN]);
  expect(stored.spec.template.ephemeralContainers).toMatchObject([
    { imagePullPolicy: "IfNotPresent", terminationMessagePolicy: "File" },
  ]);
  expect(admit(ephemeralJob(), undefined, { server: { minor: 21 } }).refusal.message).toContain("Kubernetes 1.23");
});

test("an edit neither wakes an old job nor stops a confirmed one", () => {
  const edited = ephemeralJob({ parallelism: 2 });
  const asleep = admit(edited, ephemeralJob());
  expect([asleep.stored.metadata.annotations, asleep.warnings]).toEqual([
    undefined,
    [expect.stringContaining("trimtab.io/run")],
  ]);
  expect(admit(edited, jobOf()).stored.metadata.annotations).toEqual(RUN);
});
