/** Defaults, and the rules that need only the object. */
import { type IntOrPercent, intOrPercentProblems, scaled } from "#kube/int-or-percent";
import { forbidden, ifNegative, invalid, type Problem, problemsOf, required, unlessOneOf } from "#kube/problem";
import { selectorProblems } from "#kube/selector";
import { DEFAULT_HISTORY_LIMIT } from "../workload.ts";
import type { DaemonSetSpec, RollingUpdate } from "./schema.ts";

const ROLLING = "spec.updateStrategy.rollingUpdate";
export const DEFAULT_BURST = 250;

function withRollingDefaults(rolling: RollingUpdate = {}): RollingUpdate {
  const paced = rolling.maxUnavailable !== undefined || rolling.maxSurge !== undefined;
  return {
    ...rolling,
    rollingUpdateType: rolling.rollingUpdateType || "Standard",
    ...(!paced && { maxUnavailable: 1, maxSurge: 0 }),
  };
}

export function withSpecDefaults(spec: DaemonSetSpec): DaemonSetSpec {
  const type = spec.updateStrategy?.type || "RollingUpdate";
  const rolling = spec.updateStrategy?.rollingUpdate;
  return {
    ...spec,
    burstReplicas: spec.burstReplicas ?? DEFAULT_BURST,
    revisionHistoryLimit: spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT,
    updateStrategy: { type, rollingUpdate: type === "RollingUpdate" ? withRollingDefaults(rolling) : rolling },
  };
}

function shareProblems(name: string, value: IntOrPercent | undefined): Problem[] {
  const field = `${ROLLING}.${name}`;
  const above = typeof value === "string" && (scaled(value, 100, "up") ?? 0) > 100;
  return above ? [invalid(field, value, "must not be above 100%")] : intOrPercentProblems(field, value);
}

function rollingProblems({
  maxUnavailable,
  maxSurge,
  partition,
  rollingUpdateType,
  selector,
}: RollingUpdate): Problem[] {
  const [lowers, surges] = [maxUnavailable, maxSurge].map((value = 0) => scaled(value, 100, "up") !== 0);
  return problemsOf(
    Object.entries({ maxUnavailable, maxSurge, partition }).flatMap(([name, value]) => shareProblems(name, value)),
    lowers && surges && invalid(`${ROLLING}.maxSurge`, maxSurge, "must be 0 unless maxUnavailable is 0"),
    !(lowers || surges) && required(`${ROLLING}.maxUnavailable`, "it cannot be 0 when maxSurge is 0"),
    unlessOneOf(`${ROLLING}.rollingUpdateType`, rollingUpdateType, ["Standard", "InPlaceIfPossible"]),
    surges &&
      rollingUpdateType === "InPlaceIfPossible" &&
      invalid(`${ROLLING}.maxSurge`, maxSurge, "must be 0 for InPlaceIfPossible"),
    selectorProblems(`${ROLLING}.selector`, selector ?? {}),
  );
}

/** For a spec that has its defaults. */
export function specProblems(spec: DaemonSetSpec): Problem[] {
  const { type, rollingUpdate = {} } = spec.updateStrategy ?? {};
  return [
    ...ifNegative("spec.minReadySeconds", spec.minReadySeconds),
    ...ifNegative("spec.revisionHistoryLimit", spec.revisionHistoryLimit),
    ...intOrPercentProblems("spec.burstReplicas", spec.burstReplicas),
    ...unlessOneOf("spec.updateStrategy.type", type, ["RollingUpdate", "OnDelete"]),
    ...(type === "RollingUpdate" ? rollingProblems(rollingUpdate) : []),
    ...(["preNormal", "inPlaceUpdate"] as const)
      .filter((hook) => spec.lifecycle?.[hook])
      .map((hook) => forbidden(`spec.lifecycle.${hook}`, "this kind has only the preDelete hook")),
  ];
}
