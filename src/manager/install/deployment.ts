/** The objects that run the manager in a cluster. A test holds them equal to the chart's with its default values. */
import type { Manifest } from "#kube/objects";
import { NAMES } from "../names.ts";

export interface Deployed {
  readonly namespace: string;
  readonly image: string;
  readonly featureGates?: string;
  /** 34 for Kubernetes 1.34. */
  readonly minor: number;
}

const SELECTOR = { "control-plane": "controller-manager" };
const LABELS = { ...SELECTOR, "app.kubernetes.io/name": "trimtab" };

function container({ image, featureGates }: Deployed): object {
  const probe = (path: string): object => ({ httpGet: { path, port: "health" }, timeoutSeconds: 5 });
  return {
    name: "manager",
    image,
    args: [
      "manager",
      "--webhook-port=9876",
      "--metrics-addr=:8080",
      "--health-probe-addr=:8000",
      "--shutdown-delay=5s",
      "--v=4",
      `--mesh-proxy-image=${image}`,
      ...(featureGates ? [`--feature-gates=${featureGates}`] : []),
    ],
    env: [{ name: "POD_NAMESPACE", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "metadata.namespace" } } }],
    ports: Object.entries({ webhook: 9876, metrics: 8080, health: 8000 }).map(([name, containerPort]) => ({
      name,
      containerPort,
      protocol: "TCP",
    })),
    readinessProbe: { ...probe("/readyz"), periodSeconds: 2 },
    livenessProbe: { ...probe("/healthz"), periodSeconds: 10, failureThreshold: 6 },
    resources: { requests: { cpu: "100m", memory: "256Mi" }, limits: { memory: "512Mi" } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
}

function podSpec(deployed: Deployed): object {
  const apart = (topologyKey: string, weight: number): object => ({
    weight,
    podAffinityTerm: { topologyKey, labelSelector: { matchLabels: SELECTOR } },
  });
  return {
    serviceAccountName: NAMES.serviceAccount,
    priorityClassName: NAMES.priorityClass,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      runAsGroup: 65532,
      fsGroup: 65532,
      ...(deployed.minor >= 19 && { seccompProfile: { type: "RuntimeDefault" } }),
    },
    affinity: {
      podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [
          apart("kubernetes.io/hostname", 100),
          apart("topology.kubernetes.io/zone", 50),
        ],
      },
    },
    containers: [container(deployed)],
  };
}

export function deployment(deployed: Deployed): Manifest[] {
  const { namespace, minor } = deployed;
  const metadata = { name: NAMES.deployment, namespace, labels: LABELS };
  const selector = { matchLabels: SELECTOR };
  return [
    {
      apiVersion: "scheduling.k8s.io/v1",
      kind: "PriorityClass",
      metadata: { name: NAMES.priorityClass },
      value: 1_000_000_000,
      description: "Trimtab's manager, which other pods may need in order to be admitted.",
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { ...metadata, name: NAMES.service },
      spec: { selector: SELECTOR, ports: [{ name: "webhook", port: 443, targetPort: "webhook", protocol: "TCP" }] },
    },
    {
      apiVersion: minor >= 21 ? "policy/v1" : "policy/v1beta1",
      kind: "PodDisruptionBudget",
      metadata,
      spec: { maxUnavailable: 1, selector },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: {
        replicas: 2,
        selector,
        strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: "100%", maxUnavailable: 0 } },
        template: { metadata: { labels: LABELS }, spec: podSpec(deployed) },
      },
    },
  ];
}
