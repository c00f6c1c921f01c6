import type { Manifest } from "../kube/objects.ts";
import { NAMES } from "../manager/names.ts";

const RBAC = "rbac.authorization.k8s.io";
const metadata = { name: "kruise-sandbox-list" };

/** Protecting a CRD from cascading deletion means listing its instances. A real install names the groups instead. */
export const LIST_ANY_KIND: readonly Manifest[] = [
  {
    apiVersion: `${RBAC}/v1`,
    kind: "ClusterRole",
    metadata,
    rules: [{ apiGroups: ["*"], resources: ["*"], verbs: ["list"] }],
  },
  {
    apiVersion: `${RBAC}/v1`,
    kind: "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", ...metadata },
    subjects: [{ kind: "ServiceAccount", name: NAMES.serviceAccount, namespace: NAMES.namespace }],
  },
];
