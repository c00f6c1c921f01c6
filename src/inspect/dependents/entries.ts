/** Whether the API server would send a request about a pod to a webhook entry. */
import { Environment } from "@marcbachmann/cel-js";
import { BARRIER_VARIABLE } from "#api/keys";
import { jsonCopy } from "#kube/json";
import type { StringMap } from "#kube/objects";
import { PODS } from "#kube/resource";
import { matches } from "#kube/selector";
import type { EntryMatch } from "#runtime/admission/scope/entries";
import type { RequestKind } from "#runtime/admission/scope/scope";
import type { Pod } from "#workload/pod/pod";
import { POD_CREATE, POD_DELETE, POD_DISRUPTIVE_UPDATE, POD_EVICT, POD_RESIZE } from "#workload/pod/requests";

/** `create` is that of a pod like this one, to replace it. */
export const OPERATIONS = {
  create: POD_CREATE,
  delete: POD_DELETE,
  evict: POD_EVICT,
  update: POD_DISRUPTIVE_UPDATE,
  resize: POD_RESIZE,
};

export interface PodRequest {
  readonly kind: RequestKind;
  readonly labels?: StringMap;
  readonly namespaceLabels: StringMap;
  /** What a match condition sees. */
  readonly variables: object;
}

interface Rule {
  readonly resources?: readonly string[];
  readonly operations?: readonly string[];
}

export function requestAbout(
  { metadata, spec, status }: Pod,
  kind: RequestKind,
  namespaceLabels: StringMap,
): PodRequest {
  const { operation, subresource } = kind;
  // Of a container's variables, the cache keeps only whether it has this one.
  const containers = spec.containers.map(({ name, launchPriority }) => ({
    name,
    env: launchPriority === undefined ? [] : [{ name: BARRIER_VARIABLE }],
  }));
  const pod = { metadata, spec: { containers }, status: { phase: status.phase } };
  const isEviction = kind === POD_EVICT;
  const { namespace, name } = metadata;
  const objects: Partial<Record<typeof operation, object>> = {
    CREATE: { object: isEviction ? { metadata: { namespace, name } } : pod, oldObject: null },
    UPDATE: { object: { ...pod, spec: { containers: [] } }, oldObject: pod },
    DELETE: { object: null, oldObject: pod },
  };
  const request = {
    operation,
    namespace,
    name,
    subResource: subresource,
    resource: { group: "", version: PODS.version, resource: PODS.plural },
  };
  return {
    kind,
    namespaceLabels,
    labels: isEviction ? undefined : metadata.labels,
    variables: jsonCopy({ ...objects[operation], request }),
  };
}

export class EntryMatcher {
  private readonly environment = new Environment({ unlistedVariablesAreDyn: true });
  private readonly programs = new Map<string, (variables: object) => unknown>();

  sends({ rules, namespaceSelector, objectSelector, matchConditions = [] }: EntryMatch, request: PodRequest): boolean {
    const { operation, subresource } = request.kind;
    const path = [PODS.plural, subresource].filter(Boolean).join("/");
    return (
      rules.some(({ resources, operations }: Rule) => resources?.includes(path) && operations?.includes(operation)) &&
      matches(namespaceSelector, request.namespaceLabels) &&
      matches(objectSelector, request.labels) &&
      matchConditions.every(({ expression }) => this.holds(expression, request.variables))
    );
  }

  private holds(expression: string, variables: object): boolean {
    const program = this.programs.get(expression) ?? this.environment.parse(expression);
    this.programs.set(expression, program);
    return program(variables) === true;
  }
}
