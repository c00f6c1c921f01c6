import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { timestamp } from "#kube/objects";
import { DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";
import { busy, describePod, good } from "#workload/status/overview";
import { meta, NOW, podOf } from "../../../test/support/unit/plans.ts";
import { judge } from "./attention.ts";

const row = (options, updated = true) => {
  const pod = podOf("a", options);
  return { pod, updated, ...describePod(pod, 0, NOW) };
};
const unready = (minutes) => row({ ready: false, since: timestamp(NOW - minutes * 60_000) });
const [fresh, old] = [row(), row({}, false)];
const having = (type, status, reason, observedGeneration = 1) => ({
  status: { observedGeneration, conditions: [{ type, status, reason, message: "no" }] },
});
const partitioned = { spec: { updateStrategy: { rollingUpdate: { partition: 1 } } }, status: { replicas: 1 } };

test.for([
  ["a pod that is starting", CLONESETS, {}, busy(""), unready(9), "rolling"],
  ["a pod that never gets ready", CLONESETS, {}, busy(""), unready(11), "stuck"],
  ["a stalled update", CLONESETS, having("Stalled", "True"), busy(""), old, "stuck"],
  ["a stall under an earlier spec", CLONESETS, having("Stalled", "True", "", 0), busy(""), old, "rolling"],
  ["a Deployment past its deadline", DEPLOYMENTS, having("Progressing", "False"), busy(""), old, "stuck"],
  ["a paused update", CLONESETS, having("Ready", "True", "Paused"), busy(""), old, "waiting"],
  ["a pause with nothing to update", CLONESETS, having("Ready", "True", "Paused"), good(""), fresh, "healthy"],
  ["a paused Deployment", DEPLOYMENTS, { spec: { paused: true } }, busy(""), old, "waiting"],
  ["a StatefulSet at its partition", STATEFUL_SETS, partitioned, busy(""), old, "waiting"],
])("%s", ([, resource, object, verdict, pod, expected]) => {
  const subject = { resource, object: { metadata: meta("web"), ...object } };
  expect(judge(subject, { verdict, pods: [pod] }, NOW).attention).toBe(expected);
});
