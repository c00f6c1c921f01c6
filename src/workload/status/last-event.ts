import { accepted } from "#kube/client/client";
import { compareText } from "#kube/json";
import type { Event, KubeObject, List } from "#kube/objects";
import { EVENTS, pathOf } from "#kube/resource";
import { askOne, type View } from "#runtime/view";

/** The object's latest event with this reason, read live. Without the right to list events there is none. */
export function lastEvent(view: View, { metadata }: KubeObject, reason: string): Event | undefined {
  const response = askOne(view, {
    method: "GET",
    path: pathOf(EVENTS, { namespace: metadata.namespace ?? "default" }),
    query: { fieldSelector: `involvedObject.uid=${metadata.uid}` },
  });
  const events = response.code === 403 ? [] : ((accepted(response) as List<Event>).items ?? []);
  return events
    .filter((event) => event.reason === reason)
    .sort((a, b) => compareText(a.lastTimestamp ?? "", b.lastTimestamp ?? ""))
    .at(-1);
}
