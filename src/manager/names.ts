import { AGENT_NAME } from "#workload/agent/nodes";

/** The installed objects have OpenKruise's names, so that its dashboards, policies and tools keep working. */
export const NAMES = {
  namespace: "kruise-system",
  serviceAccount: "kruise-manager",
  role: "kruise-manager-role",
  lease: "kruise-manager",
  deployment: "kruise-controller-manager",
  service: "kruise-webhook-service",
  secret: "kruise-webhook-certs",
  mutatingWebhooks: "kruise-mutating-webhook-configuration",
  validatingWebhooks: "kruise-validating-webhook-configuration",
  daemon: AGENT_NAME,
  priorityClass: "trimtab-critical",
  uninstaller: "trimtab-uninstall",
} as const;
