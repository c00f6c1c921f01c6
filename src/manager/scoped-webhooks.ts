import { GUARD_WEBHOOK, WORKLOAD_WEBHOOKS } from "#api/rollout/keys";
import { budgetRule } from "#features/budget/guard";
import { flowControlRule } from "#features/flow-control/guard";
import { launchPriorityRule } from "#features/launch-priority/admission";
import { livenessRule } from "#features/liveness/admission";
import { meshRule } from "#features/mesh/inject";
import { podStateRule } from "#features/persistent-pod-state/admission";
import { readinessGateRule } from "#features/pod-readiness/admission";
import { serverlessProbeRule } from "#features/probes/pod-rule";
import { workloadHoldRule } from "#features/rollout/hold/admission";
import { RELEASE_GUARDS } from "#features/rollout/hold/guards";
import { recreationRule } from "#features/rollout/hold/recreation";
import { sidecarRule } from "#features/sidecarset/injection/pod-rule";
import { spreadDeletionRule, spreadRule } from "#features/workload-spread/pod-rules";
import { EXEMPT_NAMESPACES, scopePermissions } from "#runtime/admission/scope/reconciler";
import type { ScopedRule, ScopedWebhook } from "#runtime/admission/scope/scope";
import type { Settings } from "#runtime/context";
import type { Feature } from "#runtime/feature";
import { NAMES } from "./names.ts";
import { PROTECTION_LOG_PATH } from "./process/protection-log.ts";

/** In order: each sees the pod as the earlier ones left it. */
const POD_MUTATIONS: readonly ScopedRule[] = [
  readinessGateRule,
  spreadRule,
  sidecarRule,
  launchPriorityRule,
  podStateRule,
  meshRule,
  serverlessProbeRule,
  livenessRule,
];

/** In the order in which their reservations are written. */
const POD_GUARDS: readonly ScopedRule[] = [budgetRule, flowControlRule, spreadDeletionRule];

const podWebhookIsOn = ({ gates }: Settings): boolean => gates.PodWebhook;

const WEBHOOKS: readonly ScopedWebhook[] = [
  {
    phase: "mutating",
    name: "mpod.kb.io",
    path: "/mutate-pod",
    configuration: "kruise-mutating-pods",
    installed: NAMES.mutatingWebhooks,
    enabled: podWebhookIsOn,
    rules: POD_MUTATIONS,
  },
  {
    phase: "validating",
    name: "vpod.kb.io",
    path: "/validate-pod",
    configuration: "kruise-validating-pods",
    installed: NAMES.validatingWebhooks,
    enabled: podWebhookIsOn,
    rules: POD_GUARDS,
  },
  {
    phase: "mutating",
    name: "mworkload.kb.io",
    path: "/mutate-workload",
    configuration: WORKLOAD_WEBHOOKS,
    installed: NAMES.mutatingWebhooks,
    reinvoked: true,
    rules: [workloadHoldRule],
  },
  {
    phase: "mutating",
    name: GUARD_WEBHOOK,
    path: "/mutate-release",
    // It sorts before the pods' configuration, so that sidecars are injected into a pod as it will run.
    configuration: "kruise-mutating-held-workloads",
    installed: NAMES.mutatingWebhooks,
    failsOpen: true,
    rules: RELEASE_GUARDS,
  },
  // Apart from the guards, whose scope would otherwise grow to every namespace that has a Rollout.
  {
    phase: "mutating",
    name: "mcreation.kb.io",
    path: "/mutate-new-workload",
    configuration: "kruise-mutating-new-workloads",
    installed: NAMES.mutatingWebhooks,
    failsOpen: true,
    rules: [recreationRule],
  },
];

/** The webhooks that cover only what policies select. Their rules come from several features. */
export const scopedAdmission: Feature = {
  scopedWebhooks: WEBHOOKS,
  flags: [EXEMPT_NAMESPACES, PROTECTION_LOG_PATH],
  permissions: scopePermissions(WEBHOOKS),
};
