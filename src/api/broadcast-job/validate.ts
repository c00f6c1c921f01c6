/** Defaults and rules of a BroadcastJob. `path` is where the spec sits, since a cron job's template holds one too. */
import { intOrPercentProblems } from "#kube/int-or-percent";
import { entry, isDnsLabel, type PodTemplate } from "#kube/objects";
import { forbidden, ifNegative, invalid, type Problem, unlessOneOf } from "#kube/problem";
import { LABEL } from "../keys.ts";
import type { BroadcastSpec } from "./schema.ts";

export const NO_LIMIT = 2_147_483_647;

/** Everything but the template, whose defaults depend on what changed. */
export function withBroadcastDefaults(spec: BroadcastSpec): BroadcastSpec {
  return {
    ...spec,
    parallelism: spec.parallelism ?? NO_LIMIT,
    completionPolicy: { ...spec.completionPolicy, type: spec.completionPolicy?.type || "Always" },
    failurePolicy: { ...spec.failurePolicy, type: spec.failurePolicy?.type || "FailFast" },
  };
}

export function jobNameProblems(name: string): Problem[] {
  return isDnsLabel(name) ? [] : [invalid("metadata.name", name, "must be at most 63 letters, digits and dashes")];
}

export function restartPolicyProblems({ spec }: PodTemplate, field: string): Problem[] {
  return unlessOneOf(`${field}.spec.restartPolicy`, spec?.restartPolicy || "Always", ["Never", "OnFailure"]);
}

/** For a spec that has its defaults. */
export function broadcastProblems(
  { template, parallelism, completionPolicy = {}, failurePolicy = {} }: BroadcastSpec,
  path = "spec",
): Problem[] {
  const { type, activeDeadlineSeconds, ttlSecondsAfterFinished } = completionPolicy;
  return [
    ...intOrPercentProblems(`${path}.parallelism`, parallelism),
    ...unlessOneOf(`${path}.completionPolicy.type`, type, ["Always", "Never"]),
    ...Object.entries({ activeDeadlineSeconds, ttlSecondsAfterFinished }).flatMap(([name, value]) => {
      const field = `${path}.completionPolicy.${name}`;
      return type === "Never" && value !== undefined
        ? [forbidden(field, "a job of type Never does not end")]
        : ifNegative(field, value);
    }),
    ...unlessOneOf(`${path}.failurePolicy.type`, failurePolicy.type, ["FailFast", "Continue", "Pause"]),
    ...ifNegative(`${path}.failurePolicy.restartLimit`, failurePolicy.restartLimit),
    ...restartPolicyProblems(template, `${path}.template`),
    ...[LABEL.broadcastJob, LABEL.broadcastJobUid]
      .filter((key) => entry(template.metadata?.labels, key) !== undefined)
      .map((key) => forbidden(`${path}.template.metadata.labels[${key}]`, "the controller sets this label")),
  ];
}
