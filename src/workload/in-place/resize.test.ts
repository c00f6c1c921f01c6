import { describe, expect, test } from "vitest";
import { reasonsOf } from "../../../test/support/unit/passes.ts";
import { ResizeRun } from "../../../test/support/unit/resizes.ts";

const RECORD = "trimtab.io/update-refused";
const sized = (cpu, memory = "64Mi") => ({ requests: { cpu, memory: "32Mi" }, limits: { memory } });
const no = (code, message, details?) => ({ code, body: { message, details } });
const QUOTA = no(403, 'pods "web-0" is forbidden: exceeded quota: small');
const UNTOUCHED = { image: "web:v1", cpu: "1", ready: true };
const UPDATED = { image: "web:v2", cpu: "2", ready: true };
const said = ({ waits }) => waits.map(({ message }) => message).join();
const wasAlwaysAsItBegan = ({ states }) =>
  states.every(
    ({ spec, status }) => spec.containers[0].image === "web:v1" && !JSON.stringify(status).includes("False"),
  );

function updating(kind, policy, { to = sized("2"), ...options } = {}) {
  const run = new ResizeRun(kind, policy, { resources: sized("1"), ...options });
  run.deploy("web:v2", to);
  return run;
}

const app = (resources) => ({ containers: [{ name: "app", resources }] });
const pinned = (cpu) => ({ requests: { cpu }, limits: { cpu: "1" } });
const MEMORY = { requests: { memory: "1Gi" }, limits: { memory: "1Gi" } };
const RESTARTS = { resizePolicy: [{ resourceName: "memory", restartPolicy: "RestartContainer" }] };
const GUARANTEED = { resources: { ...pinned("1") }, admitted: app(MEMORY) };
const both = (cpu) => ({ requests: { cpu, memory: "1Gi" }, limits: { cpu: "2", memory: "1Gi" } });
const LEAVES_BURSTABLE = { resources: both("1"), to: both("2") };

const OBSTACLES = [
  ["pod-level resources", { admitted: { resources: { limits: { cpu: "4" } } } }, "pod-level resources"],
  ["a lower memory limit on 1.33", { minor: 33, to: sized("2", "48Mi") }, "lowers the memory limit of container app"],
  ["a LimitRange's defaults", { ...GUARANTEED, to: pinned("500m") }, "from Guaranteed to Burstable"],
  ["a QoS class that changes", LEAVES_BURSTABLE, "from Burstable to Guaranteed"],
] as const;

describe.for(["CloneSet", "StatefulSet", "DaemonSet"])("a %s", (kind) => {
  test.for([
    ["nothing in the way", {}],
    ["no resize subresource", { minor: 31 }],
    ["a lower memory limit on 1.34", { to: sized("2", "48Mi") }],
    ["a lower memory limit that restarts on 1.33", { minor: 33, to: sized("2", "48Mi"), container: RESTARTS }],
    ["pod-level resources that 1.35 takes", { minor: 35, admitted: { resources: { limits: { cpu: "4" } } } }],
    [
      "a sidecar that keeps the QoS class",
      { ...LEAVES_BURSTABLE, admitted: { initContainers: [{ name: "mesh", image: "m", restartPolicy: "Always" }] } },
    ],
  ] as const)("with %s is resized in place, after one dry run", ([, options]) => {
    const run = updating(kind, "InPlaceIfPossible", options);
    run.settle();
    expect([run.outcome, run.recreated, run.dryRuns]).toEqual([UPDATED, undefined, 1]);
  });

  test.for(OBSTACLES)("with %s recreates the pod untouched, and asks nothing", ([, options, why]) => {
    const run = updating(kind, "InPlaceIfPossible", options);
    run.settle();
    expect([run.recreated, run.states, run.dryRuns]).toEqual([expect.stringContaining(why), [], 0]);
  });

  test.for([QUOTA, no(422, "a policy says no"), no(400, "a webhook says no")])(
    "recreates a pod whose dry run gets %j",
    (answer) => {
      const run = Object.assign(updating(kind, "InPlaceIfPossible"), { dryRun: answer });
      run.settle();
      expect([run.recreated, run.dryRuns]).toEqual([expect.stringContaining(answer.body.message), 1]);
      expect(wasAlwaysAsItBegan(run)).toBe(true);
    },
  );

  test.for([no(500, "failed calling webhook"), no(429, "too many requests")])(
    "leaves the pod alone while the dry run gets %j",
    (answer) => {
      const run = Object.assign(updating(kind, "InPlaceIfPossible"), { dryRun: answer });
      const plan = run.settle();
      expect([run.states, reasonsOf(plan), plan.wakeAt]).toEqual([[], ["UpdateUnchecked"], run.now + 1000]);
    },
  );

  test("takes no refusal of the asker's own rights for the pod's", () => {
    const dryRun = no(403, 'pods "web-0" is forbidden: User "ann" cannot patch resource "pods/resize"');
    const run = Object.assign(updating(kind, "InPlaceIfPossible"), { dryRun });
    run.settle();
    expect(run.outcome).toEqual(UPDATED);
  });

  test.for([34, 31])("on 1.%i recreates a pod whose real resize is refused after its dry run passed", (minor) => {
    const run = Object.assign(updating(kind, "InPlaceIfPossible", { minor }), { real: QUOTA });
    run.settle();
    expect([run.recreated, run.outcome.image]).toEqual([expect.stringContaining("exceeded quota"), "web:v1"]);
  });

  test.for([34, 33])("on 1.%i recreates a pod whose resize is infeasible, if a node is large enough", (minor) => {
    const run = updating(kind, "InPlaceIfPossible", { minor, to: sized("100"), nodeCpu: "128" });
    const { wakeAt } = run.settle();
    // This kubelet does not say which spec it objects to, so it is given time to see the last one.
    expect(run.recreated === undefined).toBe(minor === 33);
    run.now = wakeAt ?? run.now;
    run.settle();
    expect(run.recreated).toContain("the node cannot resize pod web-0");
  });

  test("recreates no pod whose resize is infeasible while it is paused", () => {
    const run = updating(kind, "InPlaceIfPossible", { minor: 33, to: sized("100"), nodeCpu: "128" });
    const { wakeAt } = run.settle();
    run.set.spec.updateStrategy.rollingUpdate.paused = true;
    run.now = wakeAt;
    expect([reasonsOf(run.settle()), run.recreated]).toEqual([["ResizeInfeasible"], undefined]);
  });

  test("makes no dry run of an image, until the server refuses it", () => {
    const run = updating(kind, "InPlaceIfPossible", { to: sized("1") });
    run.settle();
    expect([run.outcome.image, run.dryRuns]).toEqual(["web:v2", 0]);
    Object.assign(run, { image: no(403, "images are fixed") }).deploy("web:v3", sized("1"));
    run.settle();
    expect([run.recreated, run.dryRuns]).toEqual([expect.stringContaining("its new image: images are fixed"), 1]);
  });

  test("sends a resize that is still due, though the one before it is infeasible", () => {
    const run = updating(kind, "InPlaceIfPossible", { to: sized("100") });
    run.settle();
    Object.assign(run, { real: QUOTA }).deploy("web:v3", sized("2"));
    run.settle();
    expect(run.recreated).toContain("exceeded quota");
  });

  test("keeps a pod in service whose resize fits no node, and repairs it on a revert", () => {
    const run = updating(kind, "InPlaceIfPossible", { to: sized("100") });
    expect(reasonsOf(run.settle())).toEqual(["ResizeInfeasible"]);
    expect([run.outcome, run.recreated]).toEqual([{ ...UPDATED, cpu: "100" }, undefined]);
    run.deploy("web:v1", sized("1"));
    expect([reasonsOf(run.settle()), run.outcome, run.recreated]).toEqual([[], UNTOUCHED, undefined]);
  });
});

describe.for(["CloneSet", "StatefulSet"])("a %s under InPlaceOnly", (kind) => {
  test.for(OBSTACLES)("with %s says so, and writes nothing", ([, options, why]) => {
    const run = updating(kind, "InPlaceOnly", options);
    const plan = run.settle();
    expect([reasonsOf(plan), said(plan)]).toEqual([["FailedUpdatePodInPlace"], expect.stringContaining(why)]);
    expect([run.states, run.recreated]).toEqual([[], undefined]);
  });

  test("repeats a refused dry run ten times, ever more rarely, and then no more", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { dryRun: QUOTA });
    const began = run.now;
    for (let plan = run.settle(); plan.wakeAt; plan = run.settle()) {
      expect(said(run.settle())).toContain("exceeded quota");
      run.now = plan.wakeAt;
    }
    expect([run.dryRuns, Math.round((run.now - began) / 3_600_000)]).toEqual([11, 3]);
    expect([wasAlwaysAsItBegan(run), run.recreated]).toEqual([true, undefined]);
  });

  test("goes on once the obstacle is gone", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { dryRun: QUOTA });
    Object.assign(run, { now: run.settle().wakeAt, dryRun: { code: 200, body: {} } }).settle();
    expect([run.outcome, run.pod.metadata.annotations[RECORD]]).toEqual([UPDATED, undefined]);
  });

  test("repeats no dry run while it is paused", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { dryRun: QUOTA });
    run.now = run.settle().wakeAt;
    run.set.spec.updateStrategy.rollingUpdate.paused = true;
    expect([run.settle().wakeAt, run.dryRuns]).toEqual([undefined, 1]);
  });

  test("forgets a refusal when the edit is undone", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { dryRun: QUOTA });
    run.settle();
    run.deploy("web:v1", sized("1"));
    expect([run.settle().waits, run.pod.metadata.annotations[RECORD]]).toEqual([[], undefined]);
  });

  test("puts a pod whose real resize is refused back in service, with its old containers", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { real: QUOTA });
    const plan = run.settle();
    expect([run.outcome, reasonsOf(plan), plan.wakeAt]).toEqual([UNTOUCHED, ["UpdateRefused"], undefined]);
    expect(plan.status.availableReplicas).toBe(0);

    // A further revision with the same resources is refused too, and the two refusals do not displace each other.
    Object.assign(run, { dryRun: QUOTA }).deploy("web:v3", sized("2"));
    expect([said(run.settle()), run.outcome]).toEqual([expect.stringContaining("exceeded quota"), UNTOUCHED]);
    run.deploy("web:v1", sized("1"));
    expect([run.settle().status.availableReplicas, run.outcome]).toEqual([1, UNTOUCHED]);
    expect(run.pod.status.containerStatuses[0].restartCount).toBe(0);
  });

  test.for(["1", "2"])("puts a pod with %s cpu whose image is refused back in service, until it is allowed", (cpu) => {
    const run = Object.assign(updating(kind, "InPlaceOnly", { to: sized(cpu) }), { image: no(403, "unsigned") });
    const plan = run.settle();
    expect([run.outcome, said(plan)]).toEqual([{ ...UNTOUCHED, cpu }, expect.stringContaining("unsigned")]);
    Object.assign(run, { now: plan.wakeAt, image: run.real }).settle();
    expect(run.outcome).toEqual({ ...UPDATED, cpu });
  });

  test("takes a stalled pod out of service again before it goes on", () => {
    const run = Object.assign(updating(kind, "InPlaceOnly"), { real: QUOTA });
    run.settle();
    run.real = run.dryRun;
    Reflect.deleteProperty(run.pod.metadata.annotations, RECORD);
    run.settle();
    const switched = run.states.find(({ spec }) => spec.containers[0].image === "web:v2");
    expect(switched.status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "False" }));
    expect(run.outcome).toEqual(UPDATED);
  });

  test("keeps a pod in service whose resize is infeasible", () => {
    const run = updating(kind, "InPlaceOnly", { to: sized("100"), nodeCpu: "128" });
    expect([reasonsOf(run.settle()), run.outcome.ready, run.recreated]).toEqual([
      ["ResizeInfeasible"],
      true,
      undefined,
    ]);
  });

  test("sends no pod to its hook whose dry run is refused", () => {
    const lifecycle = { inPlaceUpdate: { labelsHandler: { app: "web" } } };
    const run = Object.assign(updating(kind, "InPlaceOnly", { lifecycle }), { dryRun: QUOTA });
    run.settle();
    expect(run.states.map(({ metadata }) => metadata.labels["lifecycle.apps.kruise.io/state"])).toEqual(["Normal"]);
  });

  test.for(["{", "[]", '{"revision":7}', '{"revision":"r","message":"m","resources":[1],"retryAt":{}}'])(
    "is not held up by the record %s",
    (text) => {
      const run = updating(kind, "InPlaceOnly");
      run.pod.metadata.annotations = { [RECORD]: text };
      run.settle();
      expect([run.outcome, run.pod.metadata.annotations[RECORD]]).toEqual([UPDATED, undefined]);
    },
  );
});
