/** Turns a pod that was made from one template into one of another. Whatever other admission added to it stays. */
import { isList, isObject, type JsonObject, jsonEqual } from "#kube/json";
import { pinnedNode, pinnedTo } from "#kube/node-fit";
import type { PodSpec, PodTemplate, WholePod } from "#kube/objects";
import { withDaemonTolerations } from "#workload/native/daemonset";

/** What identifies an item of a list. One with none of these is identified by all of it. */
const KEYS = ["mountPath", "devicePath", "containerPort", "name"];
/** Admission derives these from another field, and refuses a pod in which they disagree. */
const DERIVED = { priority: "priorityClassName", preemptionPolicy: "priorityClassName", overhead: "runtimeClassName" };

function identity(item: unknown): string {
  const key = isObject(item) ? KEYS.find((each) => each in item) : undefined;
  return JSON.stringify(isObject(item) && key ? [item[key], item.protocol] : item);
}

function rebaseList(actual: readonly unknown[], from: readonly unknown[], to: readonly unknown[]): unknown[] {
  const find = (list: readonly unknown[], item: unknown): unknown =>
    list.find((each) => identity(each) === identity(item));
  const isForeign = (item: unknown): boolean => find(from, item) === undefined && find(to, item) === undefined;
  // An injected init container that runs first must go on doing so.
  const firstOwn = Math.max(
    actual.findIndex((item) => !isForeign(item)),
    0,
  );
  const own = to.map((item) => rebase(find(actual, item), find(from, item), item)).filter((item) => item !== undefined);
  return [...actual.slice(0, firstOwn), ...own, ...actual.slice(firstOwn).filter(isForeign)];
}

/** A three-way merge: applies to `actual` the changes that lead from `from` to `to`. */
function rebase(actual: unknown, from: unknown, to: unknown): unknown {
  if (jsonEqual(from, to)) return actual;
  if (jsonEqual(actual, from)) return to;
  if (isList(actual) && actual.every(isObject))
    return rebaseList(actual, isList(from) ? from : [], isList(to) ? to : []);
  if (!isObject(actual)) return to;
  const [before, after] = [from, to].map((each): JsonObject => (isObject(each) ? each : {}));
  const keys = Object.keys({ ...actual, ...after });
  return Object.fromEntries(keys.map((key) => [key, rebase(actual[key], before?.[key], after?.[key])]));
}

/** The template's spec with what the controller and the server's defaults make of it in a pod. */
function asInPod({ spec }: PodTemplate): PodSpec {
  const defaulted = (container: PodSpec["containers"][number]): PodSpec["containers"][number] => {
    const { resources: { limits, requests } = {}, ports } = container;
    return {
      ...container,
      ...(limits && { resources: { ...container.resources, requests: { ...limits, ...requests } } }),
      ...(spec.hostNetwork && ports && { ports: ports.map((port) => ({ hostPort: port.containerPort, ...port })) }),
    };
  };
  const { containers, initContainers } = spec;
  return withDaemonTolerations({
    ...spec,
    containers: containers.map(defaulted),
    initContainers: initContainers?.map(defaulted),
  });
}

export function rebuildDaemonPod(pod: WholePod, from: PodTemplate, to: PodTemplate): WholePod {
  const [before, after]: JsonObject[] = [{ ...asInPod(from) }, { ...asInPod(to) }];
  const stale = Object.entries(DERIVED).filter(([, source]) => before?.[source] !== after?.[source]);
  const rebased = rebase(pod.spec, before, after) as PodSpec;
  const spec = { ...rebased, ...Object.fromEntries(stale.map(([field]) => [field, after?.[field]])) };
  const described = ({ metadata }: PodTemplate): object => {
    const { labels, annotations, finalizers } = metadata ?? {};
    return { labels, annotations, finalizers };
  };
  const node = pinnedNode(pod.spec);
  return {
    ...pod,
    metadata: rebase(pod.metadata, described(from), described(to)) as WholePod["metadata"],
    spec: node ? pinnedTo(spec, node) : spec,
  };
}
