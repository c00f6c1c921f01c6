/** Which nodes a job pulls on, in the order in which they get their turn. */
import type { NodeImage } from "../../api/images/node-image.ts";
import type { ImagePullJob } from "../../api/images/schema.ts";
import { compareText } from "../../kube/json.ts";
import { controllerOf, isTerminating } from "../../kube/meta.ts";
import { matches } from "../../kube/selector.ts";
import { byNamespace } from "../../runtime/source.ts";
import type { View } from "../../runtime/view.ts";
import { isActive, type Pod, podSource } from "../../workload/pod.ts";
import { inUpdateOrder } from "../../workload/pod-order.ts";
import { cloneSetSource } from "../../workload/sources.ts";
import { byPriority, scattered } from "../../workload/update-order.ts";
import { nodeImageSource } from "./sources.ts";

function ordinal({ metadata }: Pod): number {
  return Number(/\d*$/.exec(metadata.name)?.[0]);
}

/** As their workload would update them, so that each pull is as far ahead of its pod as it can be. */
function ordered(view: View, pods: readonly Pod[]): readonly Pod[] {
  const [first] = pods;
  const owner = first && controllerOf(first);
  if (!owner || pods.some((pod) => controllerOf(pod)?.uid !== owner.uid)) return inUpdateOrder(pods);
  if (owner.kind === "StatefulSet") return pods.toSorted((a, b) => ordinal(b) - ordinal(a));
  const address = { namespace: first.metadata.namespace, name: owner.name };
  const set = owner.kind === "CloneSet" ? view.peek(cloneSetSource, address) : undefined;
  const rolling = set?.spec.updateStrategy?.rollingUpdate;
  return scattered(byPriority(inUpdateOrder(pods), rolling?.priorityStrategy), pods, rolling?.scatterStrategy);
}

export function targetsOf(view: View, { metadata, spec: { selector, podSelector } }: ImagePullJob): NodeImage[] {
  const named = (names: readonly string[]): NodeImage[] =>
    [...new Set(names)]
      .flatMap((name) => view.get(nodeImageSource, { name }) ?? [])
      .filter((node) => !isTerminating(node));
  if (podSelector) {
    const pods = view
      .find(podSource, byNamespace, metadata.namespace ?? "")
      .filter((pod) => isActive(pod) && matches(podSelector, pod.metadata.labels));
    return named(ordered(view, pods).flatMap(({ spec }) => spec.nodeName ?? []));
  }
  const names =
    selector?.names ??
    view
      .all(nodeImageSource)
      .filter((node) => matches(selector ?? {}, node.metadata.labels))
      .map((node) => node.metadata.name);
  return named(names.toSorted(compareText));
}
