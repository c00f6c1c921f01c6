/** A workload for each kind and style of release, as its owner would write it. The simulation uses these too. */

import { CLONESETS } from "#api/cloneset/schema";
import { ADVANCED_DAEMON_SETS } from "#api/daemonset/schema";
import { ADVANCED_STATEFUL_SETS } from "#api/statefulset/schema";
import { apiVersionOf, DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS } from "#kube/resource";

const rolling = (rollingUpdate) => ({ type: "RollingUpdate", rollingUpdate });
const atLeastOne = (value) => value || 1;

/** `pace` gives the part of the user's wish that the kind can take, and `spec` the fields that state it. */
export const WORKLOADS = {
  Deployment: {
    resource: DEPLOYMENTS,
    pace: (pace) => pace,
    spec: (pace) => ({ progressDeadlineSeconds: 600, strategy: rolling(pace) }),
  },
  CloneSet: {
    resource: CLONESETS,
    pace: (pace) => pace,
    spec: (pace, { podUpdatePolicy }) => ({ updateStrategy: rolling({ ...pace, partition: 0, podUpdatePolicy }) }),
  },
  StatefulSet: {
    resource: STATEFUL_SETS,
    pace: () => ({ maxUnavailable: 1 }),
    spec: (_, { podManagementPolicy }) => ({
      serviceName: "web",
      podManagementPolicy,
      updateStrategy: rolling({ partition: 0 }),
    }),
  },
  "Advanced StatefulSet": {
    resource: ADVANCED_STATEFUL_SETS,
    pace: ({ maxUnavailable }, { podManagementPolicy }) => ({
      maxUnavailable: podManagementPolicy === "Parallel" ? atLeastOne(maxUnavailable) : 1,
    }),
    spec: (pace, { podManagementPolicy }) => ({
      serviceName: "web",
      podManagementPolicy,
      updateStrategy: rolling({ ...pace, partition: 0 }),
    }),
  },
  DaemonSet: {
    resource: DAEMON_SETS,
    daemon: true,
    pace: ({ maxUnavailable }) => ({ maxUnavailable: atLeastOne(maxUnavailable) }),
    spec: (pace) => ({ updateStrategy: rolling(pace) }),
  },
  "Advanced DaemonSet": {
    resource: ADVANCED_DAEMON_SETS,
    daemon: true,
    pace: ({ maxSurge, maxUnavailable }) => (maxUnavailable ? { maxUnavailable } : { maxSurge, maxUnavailable }),
    spec: (pace) => ({ updateStrategy: rolling({ ...pace, partition: 0 }) }),
  },
};

/** `more` goes into the spec as it is. A DaemonSet has no `replicas`: it runs on the nodes that `nodeSelector` picks. */
export function workloadOf(kind, options = {}) {
  const { resource, daemon, pace, spec } = WORKLOADS[kind];
  const { tag = "v1", replicas = 4, maxSurge = 1, maxUnavailable = 1, nodeSelector, tolerations, more } = options;
  const labels = { app: "web" };
  const containers = [{ name: "app", image: `web:${tag}` }];
  return {
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    metadata: { name: "web" },
    spec: {
      ...(!daemon && { replicas }),
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers, nodeSelector, tolerations } },
      ...spec(pace({ maxSurge, maxUnavailable }, options), options),
      ...more,
    },
  };
}

export const percentOf = (value, total, round) =>
  typeof value === "string" ? round((Number.parseInt(value, 10) * total) / 100) : value;

/** How many pods the workload may add, and how few may be available, at this size. */
export function limitsOf(kind, options, size) {
  const { maxSurge = 1, maxUnavailable = 1 } = options;
  const pace = WORKLOADS[kind].pace({ maxSurge, maxUnavailable }, options);
  const surge = percentOf(pace.maxSurge ?? 0, size, Math.ceil);
  const roundsUp = WORKLOADS[kind].daemon || (kind === "CloneSet" && surge === 0);
  const budget = percentOf(pace.maxUnavailable, size, roundsUp ? Math.ceil : Math.floor);
  return { surge, floor: size - Math.max(budget, surge > 0 ? 0 : 1) };
}

export const shareOf = (step, size) => Math.min(percentOf(step, size, Math.ceil), size);
export const tagOf = ({ spec }) => spec.containers[0].image.split(":").at(-1);
