/** The reasons to wait that several features have. One that a single feature has is declared where it is used. */
import { isList } from "#kube/json";
import type { PodTemplate } from "#kube/objects";
import { describeProblem, type Problem, required } from "#kube/problem";
import { type Wait, waitReason } from "#runtime/plan";

export const ENDS_BY_ITSELF = "wait; it ends by itself";
export const FIX_IMAGE = "correct the image's name, push the image, or give the pod a pull secret";
export const SYMPTOM = { symptom: true } as const;
export const HALTS = { halts: true } as const;

export const AWAITING_NODE_AGENT = waitReason(
  "AwaitingNodeAgent",
  "see `trimtab doctor` for the node agent, and the agent's log on that node",
);
export const BUDGET_EXHAUSTED = waitReason(
  "BudgetExhausted",
  "wait for the budget's other pods to be available, or loosen the budget",
);
export const FAILED_UPDATE_POD_IN_PLACE = waitReason(
  "FailedUpdatePodInPlace",
  "change podUpdatePolicy to InPlaceIfPossible, delete the pod, or undo the edit",
);
export const GRACE_PERIOD = waitReason("GracePeriod", ENDS_BY_ITSELF);
export const INVALID_SPEC = waitReason("InvalidSpec", "correct that field", HALTS);
export const NAME_TAKEN = waitReason("NameTaken", "delete or rename the object that has the name");
export const ON_DELETE = waitReason("OnDelete", "delete the old pods, or change the type of updateStrategy");
export const PAUSED = waitReason("Paused", "unpause it in its spec", HALTS);
export const QUEUED = waitReason("Queued", ENDS_BY_ITSELF);
export const REFUSED = waitReason("Refused", "remove the obstacle that the refusal names; it is tried again by itself");
export const RESTARTING = waitReason(
  "Restarting",
  "wait for the container to start, or see `kubectl describe pod` for why it does not",
);
export const SCALE_UP_LIMITED = waitReason(
  "ScaleUpLimited",
  "wait for more pods to be available, or raise scaleStrategy.maxUnavailable",
  SYMPTOM,
);
export const SELECTOR_MISMATCH = waitReason("SelectorMismatch", "make the template's labels match spec.selector");
export const SUBSET_UNSCHEDULABLE = waitReason("SubsetUnschedulable", "add a node that the subset's pods fit", SYMPTOM);
export const UPDATE_LIMITED = waitReason(
  "UpdateLimited",
  "wait for more pods to be available, or raise maxUnavailable",
  SYMPTOM,
);
export const WAITING_FOR_HOOK = waitReason("WaitingForHook", "have the hook's controller do that, or do it by hand");
export const WAITING_FOR_POD = waitReason(
  "WaitingForPod",
  "wait for that pod to go, and check its node and finalizers if it stays",
);

/** An object can be stored without passing admission. Its plan then touches nothing, and says why. */
export function invalidSpec(problem: Problem): Wait {
  return { reason: INVALID_SPEC, message: describeProblem(problem), event: "Warning", passive: true };
}

/** The revision of a template with no container cannot be read back, so each pass would record another. */
export function containerProblems(template: PodTemplate | undefined): Problem[] {
  const containers = template?.spec?.containers;
  return isList(containers) && containers.length > 0 ? [] : [required("spec.template.spec.containers")];
}
