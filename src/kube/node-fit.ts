/** The scheduler's tests of a node that need nothing but the node and the pod. */
import { entry, type KubeObject, type Node, type PodSpec, type StringMap } from "./objects.ts";
import { matches, type Requirement } from "./selector.ts";

export type Taint = NonNullable<NonNullable<Node["spec"]>["taints"]>[number];
export type Toleration = NonNullable<PodSpec["tolerations"]>[number];
type Required = NonNullable<
  NonNullable<NonNullable<PodSpec["affinity"]>["nodeAffinity"]>["requiredDuringSchedulingIgnoredDuringExecution"]
>;
export type NodeSelectorTerm = Required["nodeSelectorTerms"][number];

const NAME_FIELD = "metadata.name";

function integer(text: string | undefined): bigint | undefined {
  return text !== undefined && /^[+-]?\d{1,19}$/.test(text) ? BigInt(text) : undefined;
}

function meets(requirement: Requirement, labels: StringMap | undefined): boolean {
  const { key, operator, values } = requirement;
  if (operator !== "Gt" && operator !== "Lt")
    return matches({ matchExpressions: [{ key, operator, values: values ?? [] }] }, labels);
  const [value, bound] = [integer(entry(labels, key)), integer(values?.[0])];
  return value !== undefined && bound !== undefined && (operator === "Gt" ? value > bound : value < bound);
}

/** As in Kubernetes, an empty term matches nothing. */
export function matchesNodeTerm(term: NodeSelectorTerm, { metadata }: KubeObject): boolean {
  const [onLabels, onFields] = [term.matchExpressions ?? [], term.matchFields ?? []];
  return (
    onLabels.length + onFields.length > 0 &&
    onLabels.every((requirement) => meets(requirement, metadata.labels)) &&
    onFields.every((requirement) => meets(requirement, { [NAME_FIELD]: metadata.name }))
  );
}

/** By `nodeName`, `nodeSelector` and required node affinity. */
export function selectsNode({ nodeName, nodeSelector, affinity }: PodSpec, node: Node): boolean {
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return (
    (!nodeName || nodeName === node.metadata.name) &&
    matches({ matchLabels: nodeSelector }, node.metadata.labels) &&
    (!required || required.nodeSelectorTerms.some((term) => matchesNodeTerm(term, node)))
  );
}

export function tolerates(tolerations: PodSpec["tolerations"], taint: Taint): boolean {
  return (tolerations ?? []).some(({ key, operator, value, effect }) => {
    if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
    if (operator === "Gt" || operator === "Lt")
      return meets({ key: "value", operator, values: [value ?? ""] }, { value: taint.value ?? "" });
    return operator === "Exists" || (value ?? "") === (taint.value ?? "");
  });
}

export function untoleratedTaint(
  tolerations: PodSpec["tolerations"],
  node: Node,
  effect: "NoSchedule" | "NoExecute",
): Taint | undefined {
  return node.spec?.taints?.find((taint) => taint.effect === effect && !tolerates(tolerations, taint));
}

/** The spec with its required node affinity replaced, so that the scheduler can choose only this node. */
export function pinnedTo(spec: PodSpec, node: string): PodSpec {
  const term = { matchFields: [{ key: NAME_FIELD, operator: "In", values: [node] }] };
  const nodeAffinity = {
    ...spec.affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] },
  };
  return { ...spec, affinity: { ...spec.affinity, nodeAffinity } };
}

/** The reverse of `pinnedTo`. */
export function pinnedNode({ affinity }: PodSpec): string | undefined {
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const pin = terms
    ?.flatMap(({ matchFields }) => matchFields ?? [])
    .find(({ key, operator }) => key === NAME_FIELD && operator === "In");
  return pin?.values?.length === 1 ? pin.values[0] : undefined;
}
