import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { ROLLOUTS } from "#api/rollout/schema";
import { timestamp } from "#kube/objects";
import { controllerReference, DEPLOYMENTS, PODS } from "#kube/resource";
import { busy, describePod, good } from "#workload/status/overview";
import { meta, NOW, podOf, viewOf } from "../../../test/support/unit/plans.ts";
import { judge } from "./attention.ts";

const row = (options, updated = true) => {
  const pod = podOf("a", options);
  return { pod, updated, ...describePod(pod, 0, NOW) };
};
const unready = (minutes) => row({ ready: false, since: timestamp(NOW - minutes * 60_000) });
const statuses = [{ name: "app", restartCount: 47, state: { terminated: { exitCode: 137 } } }];
const crashed = row({ ready: false, since: timestamp(NOW), statuses });
const ownerReferences = [controllerReference(CLONESETS, { metadata: meta("web") })];
const ending = (minutes) => row({ ownerReferences, deletionTimestamp: timestamp(NOW - minutes * 60_000) });
const [fresh, old] = [row(), row({}, false)];
const having = (type, status, reason, observedGeneration = 1) => ({
  status: { observedGeneration, conditions: [{ type, status, reason, message: "no" }] },
});

test.for([
  ["a pod that is starting", CLONESETS, {}, busy(""), unready(9), "rolling"],
  ["a pod that never gets ready", CLONESETS, {}, busy(""), unready(11), "stuck"],
  ["a pod between two crashes", CLONESETS, {}, busy(""), crashed, "stuck"],
  ["a pod that is shutting down", CLONESETS, {}, busy(""), ending(9), "rolling"],
  ["a pod that never goes", CLONESETS, {}, busy(""), ending(11), "stuck"],
  ["a stalled update", CLONESETS, having("Stalled", "True"), busy(""), old, "stuck"],
  ["a stall under an earlier spec", CLONESETS, having("Stalled", "True", "", 0), busy(""), old, "rolling"],
  ["a Deployment past its deadline", DEPLOYMENTS, having("Progressing", "False"), busy(""), old, "stuck"],
  ["a paused update", CLONESETS, having("Ready", "True", "Paused"), busy(""), old, "waiting"],
  ["a pause with nothing to update", CLONESETS, having("Ready", "True", "Paused"), good(""), fresh, "healthy"],
  ["a paused Deployment", DEPLOYMENTS, { spec: { paused: true } }, busy(""), old, "waiting"],
])("%s", ([, resource, object, verdict, pod, expected]) => {
  const subject = { resource, object: { metadata: meta("web"), spec: { replicas: 1 }, ...object } };
  const overview = { verdict, pods: [pod] };
  expect(judge({ subject, workload: subject, overview, view: viewOf([[PODS, [pod.pod]]]), now: NOW }).attention).toBe(
    expected,
  );
});

test("a release is stuck when its workload cannot create pods, or its gate cannot decide", () => {
  const subject = { resource: ROLLOUTS, object: { metadata: meta("web") } };
  const of = (object, release) => {
    const workload = { resource: DEPLOYMENTS, object: { metadata: meta("web"), ...object } };
    return judge({ subject, workload, overview: { verdict: busy(""), pods: [], release }, view: viewOf([]), now: NOW })
      .attention;
  };
  expect([of({}, {}), of(having("ReplicaFailure", "True"), {}), of({}, { undecided: true })]).toEqual([
    "rolling",
    "stuck",
    "stuck",
  ]);
});
