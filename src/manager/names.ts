/** The installed objects have OpenKruise's names, so that its dashboards, policies and tools keep working. */
export const NAMES = {
  namespace: "kruise-system",
  serviceAccount: "kruise-manager",
  role: "kruise-manager-role",
  lease: "kruise-manager",
  service: "kruise-webhook-service",
  mutatingWebhooks: "kruise-mutating-webhook-configuration",
  validatingWebhooks: "kruise-validating-webhook-configuration",
} as const;
