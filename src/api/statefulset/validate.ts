/** The rules that need only the object. Those that need the cluster are in the feature's admission. */
import { type IntOrPercent, scaled } from "#kube/int-or-percent";
import { isList, jsonEqual } from "#kube/json";
import { forbidden, ifNegative, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { GATE_CONDITION } from "../keys.ts";
import { inPlaceStrategyProblems, lifecycleProblems, POD_UPDATE_POLICIES, priorityProblems } from "../workload.ts";
import { parseReservation } from "./ordinals.ts";
import type { RollingUpdate, StatefulSetSpec } from "./schema.ts";

export const ROLLING = "spec.updateStrategy.rollingUpdate";
const RETENTION = "spec.persistentVolumeClaimRetentionPolicy";
const MOST_RESERVATIONS = 10_000;

function limitProblems(field: string, value: IntOrPercent | undefined): Problem[] {
  return value === undefined || (scaled(value, 100, "down") ?? 0) >= 1
    ? []
    : [invalid(field, value, 'must be an integer from 1 or a percentage from "1%"')];
}

function rollingProblems({ podManagementPolicy, template }: StatefulSetSpec, rolling: RollingUpdate): Problem[] {
  const { maxUnavailable = 1, minReadySeconds = 0, podUpdatePolicy, unorderedUpdate } = rolling;
  const parallel = podManagementPolicy === "Parallel";
  const gates = template.spec?.readinessGates;
  const gated = isList(gates) && gates.some((gate) => gate?.conditionType === GATE_CONDITION.inPlaceUpdate);
  return problemsOf(
    ifNegative(`${ROLLING}.partition`, rolling.partition),
    limitProblems(`${ROLLING}.maxUnavailable`, maxUnavailable),
    !(parallel || maxUnavailable === 1) &&
      invalid(`${ROLLING}.maxUnavailable`, maxUnavailable, "must be 1 unless podManagementPolicy is Parallel"),
    !(minReadySeconds >= 0 && minReadySeconds <= 300) &&
      invalid(`${ROLLING}.minReadySeconds`, minReadySeconds, "must be from 0 to 300"),
    unlessOneOf(`${ROLLING}.podUpdatePolicy`, podUpdatePolicy, POD_UPDATE_POLICIES),
    podUpdatePolicy?.startsWith("InPlace") &&
      !gated &&
      required(
        "spec.template.spec.readinessGates",
        `${podUpdatePolicy} needs the gate ${GATE_CONDITION.inPlaceUpdate}`,
      ),
    unorderedUpdate && !parallel && forbidden(`${ROLLING}.unorderedUpdate`, "it needs podManagementPolicy Parallel"),
    inPlaceStrategyProblems(ROLLING, rolling.inPlaceUpdateStrategy),
    priorityProblems(`${ROLLING}.unorderedUpdate.priorityStrategy`, unorderedUpdate?.priorityStrategy),
  );
}

export function reservationProblems({ reserveOrdinals = [] }: StatefulSetSpec): Problem[] {
  if (reserveOrdinals.length > MOST_RESERVATIONS)
    return [forbidden("spec.reserveOrdinals", `at most ${MOST_RESERVATIONS} entries are allowed; use ranges`)];
  return reserveOrdinals.flatMap((value, i) =>
    parseReservation(value)
      ? []
      : [invalid(`spec.reserveOrdinals[${i}]`, value, 'must be an integer from 0 or an ascending range such as "3-5"')],
  );
}

/** For a spec that has its defaults. */
export function specProblems(spec: StatefulSetSpec): Problem[] {
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const retention = spec.persistentVolumeClaimRetentionPolicy;
  return problemsOf(
    ifNegative("spec.replicas", spec.replicas),
    ifNegative("spec.revisionHistoryLimit", spec.revisionHistoryLimit),
    ifNegative("spec.ordinals.start", spec.ordinals?.start),
    reservationProblems(spec),
    lifecycleProblems(spec.lifecycle),
    unlessOneOf("spec.podManagementPolicy", spec.podManagementPolicy, ["OrderedReady", "Parallel"]),
    unlessOneOf("spec.updateStrategy.type", type, ["RollingUpdate", "OnDelete"]),
    rollingUpdate && type === "OnDelete" && forbidden(ROLLING, "it must be absent when the type is OnDelete"),
    rollingUpdate && rollingProblems(spec, rollingUpdate),
    limitProblems("spec.scaleStrategy.maxUnavailable", spec.scaleStrategy?.maxUnavailable),
    unlessOneOf(`${RETENTION}.whenDeleted`, retention?.whenDeleted || undefined, ["Retain", "Delete"]),
    unlessOneOf(`${RETENTION}.whenScaled`, retention?.whenScaled || undefined, ["Retain", "Delete"]),
    unlessOneOf("spec.volumeClaimUpdateStrategy.type", spec.volumeClaimUpdateStrategy?.type || undefined, [
      "OnDelete",
      "OnPodRollingUpdate",
    ]),
  );
}

export function immutableProblems(spec: StatefulSetSpec, old: StatefulSetSpec): Problem[] {
  const fixed = (each: StatefulSetSpec): Record<string, unknown> => ({
    selector: each.selector,
    serviceName: each.serviceName ?? "",
    podManagementPolicy: each.podManagementPolicy || "OrderedReady",
  });
  return Object.entries(fixed(spec)).flatMap(([key, value]) =>
    jsonEqual(value, fixed(old)[key]) ? [] : [forbidden(`spec.${key}`, "it cannot be changed")],
  );
}
