/** The MinReadySeconds strategy in admission: Kubernetes never sees a new template together with the user's budget. */
import { jsonEqual } from "../../../kube/json.ts";
import type { Deployment } from "../../../kube/types.ts";
import { type Edit, type Held, shareOf } from "../driver.ts";
import {
  FIELDS,
  fieldPath,
  INFLATED,
  inflate,
  isEnrolled,
  isInflated,
  liveValues,
  type Originals,
  restore,
  savedValueProblems,
  saveOriginals,
  startingValue,
} from "./inflation.ts";
import { paceOf, replicasOf, withRollingUpdate } from "./strategy.ts";
import { exposureNote } from "./window.ts";

/** The fields that the write sets to something other than their stored value. */
function editedFields(written: Deployment, stored: Deployment): (keyof Originals)[] {
  const [next, old] = [liveValues(written), liveValues(stored)];
  return FIELDS.filter((field) => !jsonEqual(next[field], old[field]));
}

/** Which of the written values are the user's own, to be put back at the end. An inflated one never is. */
function newOriginals(written: Deployment, stored: Deployment): (keyof Originals)[] {
  if (!isEnrolled(stored)) return FIELDS;
  const values = liveValues(written);
  return editedFields(written, stored).filter(
    (field) => field === "maxUnavailable" || values[field] < INFLATED.minReadySeconds,
  );
}

function undone(field: string): string {
  return `${field}: this edit was undone, because a Rollout is releasing the Deployment; repeat it afterwards`;
}

/** `backOnStable`: the template is the stable one, so there is nothing to hold and inflation would only stall it. */
export function holdByInflation(edit: Edit<Deployment>, backOnStable: boolean): Held<Deployment> {
  const { stored, templateChanged, firstStep } = edit;
  const fresh = !isEnrolled(stored);
  if (backOnStable && !templateChanged && !isInflated(stored)) return { workload: edit.written };
  const retyped = edit.written.spec.strategy?.type === "Recreate";
  const written = retyped ? withRollingUpdate(edit.written, paceOf(stored) ?? {}) : edit.written;
  const warnings = [
    ...(retyped ? [undone("spec.strategy.type")] : []),
    ...(written.spec.paused ? [`spec.paused: a Rollout keeps the Deployment unpaused; pause the Rollout instead`] : []),
  ];
  if (!fresh && !templateChanged) {
    const lost = editedFields(written, stored).map((field) => undone(fieldPath(field)));
    return { workload: inflate(written, liveValues(stored).maxUnavailable), warnings: [...warnings, ...lost] };
  }
  const fields = newOriginals(written, stored);
  const saved = saveOriginals(written, fields);
  const problems = savedValueProblems(saved, fields);
  if (backOnStable) return { workload: restore(inflate(saved, startingValue(saved))), warnings, problems };
  const exposure = firstStep && exposureNote(written, shareOf(firstStep.replicas, replicasOf(written)));
  return {
    workload: inflate(saved, startingValue(saved)),
    warnings: exposure ? [...warnings, exposure] : warnings,
    problems,
  };
}
