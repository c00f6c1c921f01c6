/** Small charts with the object names, Leases, ports and webhooks of OpenKruise 1.6 and of Kruise Rollouts. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { stringify } from "yaml";
import { crdOf } from "#api/kind";
import { NAMESPACES, SECRETS } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { isTrimtabOnly } from "#manager/migration/releases";
import { DAY, renewed } from "#runtime/certificates/certificates";
import { toFiles } from "#runtime/certificates/stores";
import { kindsIn } from "#runtime/feature";
import { IMAGE, layout } from "./helm.ts";

const RBAC = "rbac.authorization.k8s.io";
const OPEN = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
const PODS = { namespaceSelector: { matchExpressions: [{ key: "control-plane", operator: "DoesNotExist" }] } };
const STAGED = {
  objectSelector: { matchExpressions: [{ key: "rollouts.kruise.io/workload-type", operator: "Exists" }] },
};
const WRITE = ["CREATE", "UPDATE"];

export const OPENKRUISE = {
  chart: "kruise",
  version: "1.6.2",
  env: { NAMESPACE: "kruise-system", PREFIX: "kruise", LEASE: "kruise-manager", GROUP: "apps.kruise.io" },
  has: (kind) => !isTrimtabOnly(kind) && kind.resource.group !== "rollouts.kruise.io",
  mutating: [
    ["mpod.kb.io", "/mutate-pod", "/v1/pods", ["CREATE"], PODS],
    ["mcloneset.kb.io", "/mutate-apps-kruise-io-v1alpha1-cloneset", "apps.kruise.io/v1alpha1/clonesets", WRITE],
  ],
  validating: [
    ["vpod.kb.io", "/validate-pod", "/v1/pods", ["UPDATE", "DELETE"], PODS],
    ["vpodeviction.kb.io", "/validate-pod", "/v1/pods/eviction", ["CREATE"], PODS],
    ["vcloneset.kb.io", "/validate-apps-kruise-io-v1alpha1-cloneset", "apps.kruise.io/v1alpha1/clonesets", WRITE],
    [
      "vpersistentpodstate.kb.io",
      "/validate-apps-kruise-io-persistentpodstate",
      "apps.kruise.io/v1alpha1/persistentpodstates",
      WRITE,
    ],
  ],
};

export const KRUISE_ROLLOUTS = {
  chart: "kruise-rollout",
  version: "0.5.0",
  env: {
    NAMESPACE: "kruise-rollout",
    PREFIX: "kruise-rollout",
    LEASE: "71ddec2c.kruise.io",
    GROUP: "rollouts.kruise.io",
  },
  has: (kind) => kind.resource.group === "rollouts.kruise.io",
  mutating: [["mdeployment.kb.io", "/mutate-apps-v1-deployment", "apps/v1/deployments", ["UPDATE"], STAGED]],
  validating: [["vrollout.kb.io", "/validate-apps-rollout", "rollouts.kruise.io/v1beta1/rollouts", WRITE]],
};

function crdsOf({ has }, clientConfig) {
  return kindsIn(FEATURES)
    .filter(has)
    .map((kind) => {
      const { spec, ...crd } = crdOf(kind, clientConfig);
      const converts = ["StatefulSet", "Rollout", "BatchRelease"].includes(kind.resource.kind);
      const versions = converts
        ? spec.versions
        : [{ ...spec.versions.find(({ name }) => name === "v1alpha1"), storage: true }];
      const conversion = converts ? spec.conversion : undefined;
      return { ...crd, spec: { ...spec, conversion, versions: versions.map((each) => ({ ...each, schema: OPEN })) } };
    });
}

async function objectsOf(product) {
  const { NAMESPACE: namespace, PREFIX: prefix } = product.env;
  const object = (apiVersion, kind, name, rest, metadata = { namespace }) => ({
    ...{ apiVersion, kind, metadata: { name, ...metadata } },
    ...rest,
  });
  const clientConfig = (path) => ({ service: { name: `${prefix}-webhook-service`, namespace, path } });
  const entry = ([name, path, target, operations, selectors]) => {
    const [group, version, ...resource] = target.split("/");
    const rules = [{ apiGroups: [group], apiVersions: [version], resources: [resource.join("/")], operations }];
    return {
      name,
      clientConfig: clientConfig(path),
      rules,
      ...selectors,
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
  };
  const labels = { "control-plane": prefix === "kruise" ? "controller-manager" : `${prefix}-controller-manager` };
  const ca = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  const container = {
    name: "manager",
    image: `${IMAGE.repository}:${IMAGE.tag}`,
    command: [
      "/nodejs/bin/node",
      "--input-type=module",
      "-e",
      await readFile(new URL("stand-in-manager.js", import.meta.url), "utf8"),
      "--",
    ],
    args: ["--enable-leader-election", "--feature-gates=ImagePullJobGate=true,CloneSetShortHash=true"],
    env: Object.entries({ ...product.env, NODE_EXTRA_CA_CERTS: ca }).map(([name, value]) => ({ name, value })),
    ports: [{ name: "webhook-server", containerPort: 9876 }],
    securityContext: {
      ...{ runAsNonRoot: true, allowPrivilegeEscalation: false },
      ...{ capabilities: { drop: ["ALL"] }, seccompProfile: { type: "RuntimeDefault" } },
    },
    readinessProbe: { tcpSocket: { port: 9876 }, periodSeconds: 1 },
  };
  const account = `${prefix}-manager`;
  const rules = [{ apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch", "create", "patch"] }];
  const roleRef = { apiGroup: RBAC, kind: "ClusterRole", name: `${account}-role` };
  const subjects = [{ kind: "ServiceAccount", name: account, namespace }];
  return [
    object("v1", "Namespace", namespace, {}, { labels: { "control-plane": "openkruise" } }),
    ...crdsOf(product, clientConfig("/convert")),
    object("v1", "ServiceAccount", account),
    object("v1", "Secret", `${prefix}-webhook-certs`),
    object("v1", "ConfigMap", `${prefix}-only`),
    object(`${RBAC}/v1`, "ClusterRole", roleRef.name, { rules }, {}),
    object(`${RBAC}/v1`, "ClusterRoleBinding", `${account}-rolebinding`, { roleRef, subjects }, {}),
    object("v1", "Service", `${prefix}-webhook-service`, {
      spec: { selector: labels, ports: [{ port: 443, targetPort: 9876 }] },
    }),
    object("apps/v1", "Deployment", `${prefix}-controller-manager`, {
      spec: {
        replicas: 1,
        selector: { matchLabels: labels },
        strategy: { rollingUpdate: { maxSurge: "100%", maxUnavailable: 0 } },
        template: { metadata: { labels }, spec: { serviceAccountName: account, containers: [container] } },
      },
    }),
    ...["Mutating", "Validating"].map((phase) =>
      object(
        "admissionregistration.k8s.io/v1",
        `${phase}WebhookConfiguration`,
        `${prefix}-${phase.toLowerCase()}-webhook-configuration`,
        { webhooks: product[phase.toLowerCase()].map(entry) },
        { annotations: { template: "" } },
      ),
    ),
  ];
}

/** Writes the chart, and resolves with its folder. The stand-in cannot issue a certificate, so it is given one. */
export async function standInChart(ns, product) {
  const { NAMESPACE: namespace, PREFIX: prefix } = product.env;
  const address = { namespace, name: `${prefix}-webhook-certs` };
  if (!(await ns.client.get(SECRETS, address))) {
    if (!(await ns.client.get(NAMESPACES, { name: namespace })))
      await ns.client.create(NAMESPACES, { metadata: { name: namespace } });
    const hosts = [`${prefix}-webhook-service.${namespace}.svc`];
    const certificate = await renewed(undefined, { hosts, now: Date.now(), renewBefore: DAY });
    await ns.client.create(SECRETS, { metadata: address, stringData: toFiles(certificate) });
  }
  const dir = layout.state(`stand-in-${product.chart}`);
  await mkdir(`${dir}/templates`, { recursive: true });
  await writeFile(`${dir}/Chart.yaml`, `apiVersion: v2\nname: ${product.chart}\nversion: ${product.version}\n`);
  await writeFile(`${dir}/objects.yaml`, (await objectsOf(product)).map((each) => stringify(each)).join("---\n"));
  await writeFile(`${dir}/templates/all.yaml`, '{{ .Files.Get "objects.yaml" }}');
  return dir;
}
