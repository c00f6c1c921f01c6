/** Defaults and rules of an EphemeralJob. What holds for any container is left to the API server. */
import { isList, isObject } from "#kube/json";
import { type EphemeralContainer, isDnsLabel } from "#kube/objects";
import { duplicates, forbidden, ifNegative, invalid, type Problem, problemsOf, required } from "#kube/problem";
import { nonEmptySelectorProblems } from "#kube/selector";
import { shapeProblems } from "../schema-check.ts";
import { pullPolicyByTag } from "../template-defaults.ts";
import { type EphemeralJobSpec, JOB_VARIABLE, specSchema } from "./schema.ts";

export const CONTAINERS_FIELD = "spec.template.ephemeralContainers";

const NOT_FOR_EPHEMERAL = [
  "ports",
  "resources",
  "resizePolicy",
  "restartPolicy",
  "restartPolicyRules",
  "livenessProbe",
  "readinessProbe",
  "startupProbe",
  "lifecycle",
] as const;

export function withContainerDefaults(container: EphemeralContainer): EphemeralContainer {
  return {
    ...container,
    imagePullPolicy: container.imagePullPolicy || pullPolicyByTag(container.image),
    terminationMessagePolicy: container.terminationMessagePolicy || "File",
  };
}

/** Exported manifests have `resources: {}`, which asks for nothing. */
function isSet(value: unknown): boolean {
  return isObject(value) ? Object.values(value).some(isSet) : isList(value) ? value.length > 0 : Boolean(value);
}

function containerProblems(container: EphemeralContainer, i: number): Problem[] {
  const field = `${CONTAINERS_FIELD}[${i}]`;
  const { name, targetContainerName: target, volumeMounts, env } = container;
  const unfit = (path: string): Problem => forbidden(`${field}.${path}`, "an ephemeral container cannot have this");
  const unnamed = (path: string, value: unknown): Problem[] =>
    typeof value === "string" && isDnsLabel(value)
      ? []
      : [invalid(`${field}.${path}`, value, "must be at most 63 lower-case letters, digits and dashes")];
  return problemsOf(
    name ? unnamed("name", name) : required(`${field}.name`),
    target && unnamed("targetContainerName", target),
    !container.image && required(`${field}.image`),
    NOT_FOR_EPHEMERAL.filter((key) => isSet(Reflect.get(container, key))).map(unfit),
    (isList(volumeMounts) ? volumeMounts : []).flatMap((mount, at) =>
      (["subPath", "subPathExpr"] as const)
        .filter((key) => mount?.[key])
        .map((key) => unfit(`volumeMounts[${at}].${key}`)),
    ),
    env && !isList(env) && invalid(`${field}.env`, env, "must be a list"),
    (isList(env) ? env : []).flatMap((variable, at) =>
      variable?.name === JOB_VARIABLE ? [forbidden(`${field}.env[${at}]`, `the controller sets ${JOB_VARIABLE}`)] : [],
    ),
  );
}

/** The spec may have any shape: OpenKruise's CRD stores whatever is given as the containers. */
export function specProblems(spec: EphemeralJobSpec | undefined): Problem[] {
  const malformed = spec ? shapeProblems(specSchema, spec, "spec") : [required("spec")];
  if (!spec || malformed.length > 0) return malformed;
  const { selector, template, replicas, parallelism, activeDeadlineSeconds, ttlSecondsAfterFinished } = spec;
  const containers = template.ephemeralContainers;
  return problemsOf(
    nonEmptySelectorProblems("spec.selector", selector),
    containers.length === 0 && required(CONTAINERS_FIELD, "name at least one container"),
    containers.flatMap(containerProblems),
    duplicates(CONTAINERS_FIELD, containers, ({ name }) => name),
    Object.entries({ replicas, parallelism, activeDeadlineSeconds, ttlSecondsAfterFinished }).flatMap(([name, value]) =>
      ifNegative(`spec.${name}`, value),
    ),
  );
}
