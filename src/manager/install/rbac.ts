import type { GateName } from "#api/gates";
import { NODE_IMAGES } from "#api/images/node-image";
import { AGENT_CONFIG_NAMESPACE } from "#api/images/secrets";
import { crdName } from "#api/kind";
import { NODE_PROBES } from "#api/probes/schema";
import { RESTARTS } from "#api/restart/schema";
import { compareText } from "#kube/json";
import type { Manifest, PolicyRule } from "#kube/objects";
import { CRDS, EVENTS, LEASES, NAMESPACES, PODS, SECRETS } from "#kube/resource";
import { type Feature, kindsIn } from "#runtime/feature";
import { allow, MANAGE, READ } from "#runtime/permissions";
import { NAMES } from "../names.ts";
import { CONFIGURATIONS } from "./webhook-manifests.ts";

const RBAC = "rbac.authorization.k8s.io";
const WRITE = ["create", "update", "patch", "delete", "deletecollection"];

/** One rule for each resource, in a fixed order, however many features ask for it. */
function mergeRules(rules: readonly PolicyRule[]): PolicyRule[] {
  const merged = new Map<string, PolicyRule>();
  for (const rule of rules) {
    const key = JSON.stringify([rule.apiGroups, rule.resources, rule.resourceNames]);
    merged.set(key, {
      ...rule,
      verbs: [...new Set([...(merged.get(key)?.verbs ?? []), ...rule.verbs])].sort(compareText),
    });
  }
  return [...merged].sort(([a], [b]) => compareText(a, b)).map(([, rule]) => rule);
}

function rulesBehind(features: readonly Feature[], wanted: GateName | undefined): PolicyRule[] {
  return features.flatMap(({ permissions }) =>
    permissions.flatMap(({ gate, ...rule }) => (gate === wanted ? rule : [])),
  );
}

function managerRules(features: readonly Feature[]): PolicyRule[] {
  const kinds = kindsIn(features);
  return mergeRules([
    ...rulesBehind(features, undefined),
    allow(EVENTS, ["create"]),
    // For --label-namespace.
    allow(NAMESPACES, ["get", "patch"]),
    // To notice another manager, wherever it is installed.
    allow(LEASES, ["list"]),
    ...CONFIGURATIONS.map(({ resource }) => allow(resource, ["list"])),
    // To publish its certificate, and only in its own objects.
    { ...allow(CRDS, ["get", "patch"]), resourceNames: kinds.map(crdName) },
    ...CONFIGURATIONS.map(({ resource, name }) => ({ ...allow(resource, ["get", "patch"]), resourceNames: [name] })),
  ]);
}

/** Extends the built-in view, edit and admin roles to our namespaced kinds. */
function aggregatedRoles(features: readonly Feature[]): Manifest[] {
  const kinds = kindsIn(features).filter(({ resource }) => resource.namespaced);
  return ["view", "edit", "admin"].map((role) => {
    const verbs = role === "view" ? READ : [...READ, ...WRITE];
    const subresourceVerbs = role === "view" ? ["get"] : ["get", "update", "patch"];
    return {
      apiVersion: `${RBAC}/v1`,
      kind: "ClusterRole",
      metadata: { name: `aggregate-kruise-${role}`, labels: { [`${RBAC}/aggregate-to-${role}`]: "true" } },
      rules: mergeRules(
        kinds.flatMap(({ resource, scale, steeredByStatus, readOnly, escalates }) => [
          allow(resource, readOnly || escalates ? READ : verbs),
          ...(scale ? [allow(resource, subresourceVerbs, "scale")] : []),
          ...(steeredByStatus ? [allow(resource, subresourceVerbs, "status")] : []),
        ]),
      ),
    };
  });
}

function grant(
  account: { readonly name: string; readonly namespace: string },
  kind: "Role" | "ClusterRole",
  name: string,
  rules: readonly PolicyRule[],
  namespace = account.namespace,
): Manifest[] {
  const scope = kind === "Role" ? { namespace } : {};
  return [
    { apiVersion: `${RBAC}/v1`, kind, metadata: { name, ...scope }, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata: { name: `${name}binding`, ...scope },
      roleRef: { apiGroup: RBAC, kind, name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ];
}

/** OpenShift admits a pod that uses the host only if its account may use such a constraint. Elsewhere it means nothing. */
const USE_THE_HOST: PolicyRule = {
  apiGroups: ["security.openshift.io"],
  resources: ["securitycontextconstraints"],
  resourceNames: ["privileged"],
  verbs: ["use"],
};

/** An agent writes only statuses and events, and reads Secrets in one namespace. */
function agentRbac(namespace: string): Manifest[] {
  const account = { name: NAMES.daemon, namespace };
  const watched = [NODE_IMAGES, NODE_PROBES, RESTARTS, PODS];
  const rules = watched.flatMap((resource) => [allow(resource, READ), allow(resource, ["patch"], "status")]);
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...grant(account, "ClusterRole", "kruise-daemon-role", mergeRules([...rules, allow(EVENTS, ["create"])])),
    ...grant(account, "Role", "kruise-daemon-secret-role", [allow(SECRETS, ["get"])], AGENT_CONFIG_NAMESPACE),
    ...grant(account, "Role", "kruise-daemon-scc-role", [USE_THE_HOST]),
  ];
}

/** The service accounts of the manager and the node agent, and everything that they may do. */
export function rbac(features: readonly Feature[], namespace: string): Manifest[] {
  const account = { name: NAMES.serviceAccount, namespace };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...grant(account, "ClusterRole", NAMES.role, managerRules(features)),
    ...grant(account, "Role", "kruise-leader-election-role", [allow(LEASES, ["get", "create", "patch"])]),
    ...grant(account, "Role", "kruise-webhook-certs-role", [
      // RBAC cannot limit creation to a name.
      allow(SECRETS, ["create"]),
      { ...allow(SECRETS, ["get", "patch"]), resourceNames: [NAMES.secret] },
    ]),
    ...grant(account, "Role", "kruise-pull-secret-role", [allow(SECRETS, MANAGE)], AGENT_CONFIG_NAMESPACE),
    ...agentRbac(namespace),
    ...aggregatedRoles(features),
  ];
}

/** The manager's further roles, each of which is installed only while its gate is on. */
export function gatedRbac(features: readonly Feature[], namespace: string): Map<GateName, Manifest[]> {
  const account = { name: NAMES.serviceAccount, namespace };
  const gates = features.flatMap(({ permissions }) => permissions.flatMap(({ gate }) => gate ?? []));
  return new Map(
    [...new Set(gates)].map((gate) => {
      const name = `kruise-manager-${gate.replace(/Gate$/, "").toLowerCase()}-role`;
      return [gate, grant(account, "ClusterRole", name, mergeRules(rulesBehind(features, gate)))];
    }),
  );
}

/** For custom workloads and protected CRDs. It is the chart's default for `installation.roleListGroups`. */
export function listRbac(namespace: string): Manifest[] {
  const rules = [{ apiGroups: ["*"], resources: ["*"], verbs: ["list"] }];
  return grant({ name: NAMES.serviceAccount, namespace }, "ClusterRole", "kruise-manager-list-role", rules);
}

/** What `trimtab uninstall` needs. The chart grants it only while its pre-delete hook runs. */
export function uninstallerRbac(features: readonly Feature[], namespace: string): Manifest[] {
  const account = { name: NAMES.uninstaller, namespace };
  const kinds = kindsIn(features);
  const resourceNames = kinds.map(crdName);
  const rules = mergeRules([
    { ...allow(CRDS, ["get", "patch"]), resourceNames },
    { ...allow(CRDS, ["patch"], "status"), resourceNames },
    ...CONFIGURATIONS.map(({ resource }) => allow(resource, ["get", "list", "delete"])),
    ...kinds.flatMap(({ resource }) => [
      allow(resource, ["get", "list", "patch"]),
      allow(resource, ["patch"], "status"),
    ]),
    ...features.flatMap(({ removal: { underWay = [], finalizers = [], dependents = [] } = {} }) => [
      ...underWay.map(({ source }) => allow(source.resource, ["list"])),
      ...finalizers.map(({ resource }) => allow(resource, ["get", "list", "patch"])),
      // It deletes none, but clusters that enforce owner-reference permissions ask this of whoever edits one.
      ...dependents.map((resource) => allow(resource, ["get", "list", "patch", "delete"])),
    ]),
  ]);
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...grant(account, "ClusterRole", `${NAMES.uninstaller}-role`, rules),
    ...grant(account, "Role", `${NAMES.uninstaller}-lease-role`, [allow(LEASES, ["get", "create", "patch"])]),
  ];
}
