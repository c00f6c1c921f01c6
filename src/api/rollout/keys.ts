/** Names that a release puts on objects. They are Kruise Rollouts', and stored on users' workloads, so none may change. */

export const ROLLOUT_LABEL = {
  workloadType: "rollouts.kruise.io/workload-type",
  stableRevision: "rollouts.kruise.io/stable-revision",
  /** On a workload it names the release. The annotation of the same name triggers one. */
  rolloutId: "rollouts.kruise.io/rollout-id",
  batchId: "rollouts.kruise.io/rollout-batch-id",
  noNeedUpdate: "rollouts.kruise.io/no-need-update",
  drivenDeployment: "rollouts.kruise.io/controlled-by-advanced-deployment-controller",
} as const;

/** What a release records on its workload. */
export const MARKER = {
  inProgressing: "rollouts.kruise.io/in-progressing",
  controlInfo: "batchrelease.rollouts.kruise.io/control-info",
  originalMinReady: "rollouts.kruise.io/original-min-ready-seconds",
  originalDeadline: "rollouts.kruise.io/original-progress-deadline-seconds",
  originalMaxUnavailable: "rollouts.kruise.io/original-max-unavailable",
  /** The user's own deadline really was the largest possible, which otherwise reads as an inflated value. */
  noDeadline: "trimtab.io/original-has-no-deadline",
  deploymentStrategy: "rollouts.kruise.io/deployment-strategy",
  deploymentStatus: "rollouts.kruise.io/deployment-extra-status",
  daemonSetStrategy: "rollouts.kruise.io/daemonset-original-update-strategy",
  daemonSetControl: "rollouts.kruise.io/daemonset-advanced-control",
  daemonSetRevision: "rollouts.kruise.io/daemonset-revision",
} as const;

/** On a Rollout or BatchRelease. */
export const ROLLOUT_ANNOTATION = {
  hash: "rollouts.kruise.io/hash",
  rollingStyle: "rollouts.kruise.io/rolling-style",
  trafficRouting: "rollouts.kruise.io/trafficrouting",
  rollbackInBatch: "rollouts.kruise.io/rollback-in-batch",
  /** On a BatchRelease: the revision that its Rollout made it for. */
  revision: "trimtab.io/revision",
  /** These two carry, through conversion, the fields that the other version lacks. */
  betaFields: "trimtab.io/v1beta1-fields",
  alphaRolloutId: "trimtab.io/v1alpha1-rollout-id",
} as const;

export const ROLLOUT_FINALIZER = "rollouts.kruise.io/rollout";
export const BATCH_RELEASE_FINALIZER = "rollouts.kruise.io/batch-release-finalizer";

/** Admission lets writes by this field manager through as they are. */
export const RELEASE_FIELD_MANAGER = "trimtab-rollout";

/** The webhook configuration that sends us updates of the workloads that Rollouts name. */
export const WORKLOAD_WEBHOOKS = "kruise-mutating-workloads";
