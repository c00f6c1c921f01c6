/** The rules that need only the object. Those that need the cluster are in the feature's admission. */
import { intOrPercentProblems, scaled } from "#kube/int-or-percent";
import { jsonEqual } from "#kube/json";
import { duplicates, forbidden, ifNegative, invalid, type Problem, problemsOf, unlessOneOf } from "#kube/problem";
import {
  inPlaceStrategyProblems,
  lifecycleProblems,
  lifecycleWarnings,
  POD_UPDATE_POLICIES,
  priorityProblems,
  scatterProblems,
} from "../workload.ts";
import { NO_DEADLINE } from "./defaults.ts";
import type { CloneSetSpec, RollingUpdate } from "./schema.ts";

export const ROLLING = "spec.updateStrategy.rollingUpdate";

function rollingProblems(rolling: RollingUpdate, replicas: number): Problem[] {
  const { maxUnavailable, maxSurge, podUpdatePolicy } = rolling;
  const surge = scaled(maxSurge, Math.max(replicas, 1), "up") ?? 0;
  const stuck = replicas > 0 && surge === 0 && scaled(maxUnavailable, replicas, "up") === 0;
  return problemsOf(
    unlessOneOf(`${ROLLING}.podUpdatePolicy`, podUpdatePolicy, POD_UPDATE_POLICIES),
    intOrPercentProblems(`${ROLLING}.partition`, rolling.partition),
    intOrPercentProblems(`${ROLLING}.maxUnavailable`, maxUnavailable),
    intOrPercentProblems(`${ROLLING}.maxSurge`, maxSurge),
    stuck && invalid(`${ROLLING}.maxUnavailable`, maxUnavailable, "may not be 0 when maxSurge is 0"),
    podUpdatePolicy === "InPlaceOnly" &&
      (scaled(maxSurge, Math.max(replicas, 0), "up") ?? 0) > 0 &&
      invalid(`${ROLLING}.maxSurge`, maxSurge, "must be 0 with InPlaceOnly, which never replaces a pod"),
    priorityProblems(`${ROLLING}.priorityStrategy`, rolling.priorityStrategy),
    scatterProblems(`${ROLLING}.scatterStrategy`, rolling.scatterStrategy),
  );
}

export function specProblems(spec: CloneSetSpec, old: CloneSetSpec | undefined): Problem[] {
  const rolling = spec.updateStrategy?.rollingUpdate;
  return problemsOf(
    ifNegative("spec.replicas", spec.replicas),
    old && !jsonEqual(old.selector, spec.selector) && forbidden("spec", "spec.selector cannot be changed"),
    unlessOneOf("spec.updateStrategy.type", spec.updateStrategy?.type, ["RollingUpdate", "OnDelete"]),
    rolling && rollingProblems(rolling, spec.replicas ?? 1),
    lifecycleProblems(spec.lifecycle),
    duplicates("spec.scaleStrategy.podsToDelete", spec.scaleStrategy?.podsToDelete, (name) => name),
  );
}

export function deadlineProblems({ progressDeadlineSeconds: deadline, minReadySeconds = 0 }: CloneSetSpec): Problem[] {
  if (deadline === undefined || deadline === NO_DEADLINE || deadline > Math.max(minReadySeconds, 0)) return [];
  return [invalid("spec.progressDeadlineSeconds", deadline, "must be positive and greater than minReadySeconds")];
}

export function preDownloadProblems({ updateStrategy }: CloneSetSpec): Problem[] {
  return inPlaceStrategyProblems(ROLLING, updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy);
}

/** Values that are accepted, but will not do what they seem to. */
export function specWarnings(spec: CloneSetSpec): Problem[] {
  const limit = spec.scaleStrategy?.maxUnavailable;
  const grace = spec.updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy?.gracePeriodSeconds;
  const countsAsZero = (field: string, value: number | undefined): Problem[] =>
    (value ?? 0) < 0 ? [invalid(field, value, "a negative value counts as 0")] : [];
  return problemsOf(
    limit !== undefined &&
      (scaled(limit, 100, "up") ?? 0) < 1 &&
      invalid(
        "spec.scaleStrategy.maxUnavailable",
        limit,
        "no pod will be created until it is a positive number or percentage",
      ),
    lifecycleWarnings(spec.lifecycle),
    countsAsZero("spec.revisionHistoryLimit", spec.revisionHistoryLimit),
    countsAsZero("spec.minReadySeconds", spec.minReadySeconds),
    countsAsZero(`${ROLLING}.inPlaceUpdateStrategy.gracePeriodSeconds`, grace),
  );
}
