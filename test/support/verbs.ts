import { expect } from "vitest";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { eventually, isReady } from "./cluster.ts";
import { WORKLOADS, workloadOf } from "./kinds/release-workloads.ts";
import { templateOf, united } from "./kinds/united.ts";
import { start, succeeds, TRIMTAB } from "./run.ts";

/** Starts a command line such as `rollout undo cloneset/web` in the namespace. */
export const begin = (ns, line) =>
  start(process.execPath, [TRIMTAB, ...line.split(" "), `--kubeconfig=${ns.layout.kubeconfig}`, "-n", ns.name]);

export const attempt = (ns, line) => begin(ns, line).ended;
export const verb = (ns, line) => succeeds(attempt(ns, line));

export async function fails(ns, line, text) {
  expect(await attempt(ns, line)).toMatchObject({ code: 1, stderr: expect.stringContaining(text) });
}

/** By kind: how a command line names a workload called `web`. */
export const WORDS = {
  Deployment: "deploy/web",
  CloneSet: "cloneset web",
  StatefulSet: "statefulset/web",
  "Advanced StatefulSet": "sts/web",
  DaemonSet: "daemonset/web",
  "Advanced DaemonSet": "daemonset/web",
  UnitedDeployment: "ud/web",
};

export const resourceOf = (kind) => WORKLOADS[kind]?.resource ?? UNITED_DEPLOYMENTS;

export function allReady(ns, count) {
  return eventually(async () => {
    const pods = await ns.pods();
    expect([pods.length, pods.filter(isReady).length]).toEqual([count, count]);
    return pods;
  });
}

/** A pod with it is unready for a second after each start, which is long enough to be recorded. */
export const SLOW = { readinessProbe: { tcpSocket: { port: 80 }, initialDelaySeconds: 1 } };

/** Creates `web`, and resolves with its ready pods: three for a DaemonSet, and by default for the others too. */
export async function runningWorkload(ns, kind, { container, replicas = 3, ...options } = {}) {
  const containers = [{ name: "app", image: "web:v1", ...container }];
  const template = templateOf("cloneSet", { pod: { containers } });
  const workload = WORKLOADS[kind]
    ? workloadOf(kind, { replicas, podManagementPolicy: "Parallel", ...options })
    : united([{ name: "a" }, { name: "b" }], { replicas, template });
  if (WORKLOADS[kind]) workload.spec.template.spec.containers = containers;
  await ns.create(resourceOf(kind), workload);
  return allReady(ns, replicas);
}
