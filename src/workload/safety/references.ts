/** References to a workload that are nearly right, and so leave it with no release, budget or spread. */
import { CLONESETS } from "#api/cloneset/schema";
import { didYouMean, nearest } from "#api/spelling";
import { UNITED_DEPLOYMENTS } from "#api/united-deployment/schema";
import { isObject } from "#kube/json";
import { isSubdomain } from "#kube/objects";
import type { Problem } from "#kube/problem";
import { apiVersionOf, DAEMON_SETS, JOBS, type Resource } from "#kube/resource";
import { groupOf, REPLICATED_SOURCES } from "../owners/controllers.ts";

const REFERABLE: readonly Resource[] = [
  ...REPLICATED_SOURCES.map(({ resource }) => resource),
  DAEMON_SETS,
  UNITED_DEPLOYMENTS,
  JOBS,
];

/** Where a kind has its reference, in any version. The last is an autoscaler's. */
const PATHS = [
  "spec.workloadRef",
  "spec.objectRef.workloadRef",
  "spec.targetReference.workloadRef",
  "spec.targetRef",
  "spec.scaleTargetRef",
];

export interface WrittenReference {
  readonly field: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
}

/** Of an object of any shape. One that is incomplete is left to the kind's validation. */
export function referenceIn(object: unknown): WrittenReference | undefined {
  for (const field of PATHS) {
    const found = field.split(".").reduce((value, key) => (isObject(value) ? value[key] : undefined), object);
    const { apiVersion, kind, name } = isObject(found) ? found : {};
    if (typeof apiVersion === "string" && typeof kind === "string" && typeof name === "string" && name)
      return { field, apiVersion, kind, name };
  }
  return undefined;
}

export function referredKind(reference: WrittenReference): Resource | undefined {
  return REFERABLE.find(({ group, kind }) => kind === reference.kind && group === groupOf(reference));
}

/** What is suspect in the reference by itself. Another project's kind is not. */
export function misspeltKind(reference: WrittenReference): Problem[] {
  if (referredKind(reference)) return [];
  const group = groupOf(reference);
  const closest = nearest(
    reference.kind,
    REFERABLE.map(({ kind }) => kind),
  );
  const namesakes = REFERABLE.filter(({ kind }) => kind === closest);
  const isOurs = ({ group: right }: Resource): boolean => /kruise/.test(group) && right === CLONESETS.group;
  const meant =
    namesakes.find((each) => each.group === group) ??
    namesakes.find((each) => nearest(group, [each.group]) !== undefined || isOurs(each)) ??
    // Kubernetes' own groups have no dot, and no other project can add a kind to them.
    (group.includes(".") ? undefined : (namesakes.find((each) => !each.group.includes(".")) ?? namesakes[0]));
  if (!meant) return [];
  const unknown = `there is no ${reference.kind.slice(0, 100)} in "${reference.apiVersion.slice(0, 100)}"`;
  const [key, guess] = meant.group === group ? ["kind", meant.kind] : ["apiVersion", apiVersionOf(meant)];
  return [{ field: `${reference.field}.${key}`, message: unknown + didYouMean(guess) }];
}

/** For a workload that was not found `where`. `namesOf` gives the names of a kind's workloads that were. */
export function misspeltName(
  reference: WrittenReference,
  namesOf: (kind: Resource) => readonly string[],
  where: string,
): Problem[] {
  const { field, kind, name } = reference;
  const referred = referredKind(reference);
  if (!referred) return [];
  const absent = `${where} has no ${kind} ${JSON.stringify(name.slice(0, 253))}`;
  // A native and an Advanced workload differ only in their group, and a Deployment is often made into a CloneSet.
  const other = REFERABLE.find(
    (each) => each !== referred && each.group.startsWith("apps") && namesOf(each).includes(name),
  );
  const guess = nearest(name, namesOf(referred), 1);
  if (guess) return [{ field: `${field}.name`, message: absent + didYouMean(guess) }];
  if (other)
    return [
      {
        field,
        message: `${absent} in ${reference.apiVersion}; did you mean the ${other.kind} in "${apiVersionOf(other)}"?`,
      },
    ];
  return isSubdomain(name)
    ? []
    : [{ field: `${field}.name`, message: `${absent}, and no workload can have that name` }];
}
