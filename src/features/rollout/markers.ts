/** The labels and annotations by which a release marks its workload. */
import { BATCH_RELEASES, type BatchRelease } from "../../api/rollout/batch-release.ts";
import { MARKER, RELEASE_FIELD_MANAGER, ROLLOUT_LABEL } from "../../api/rollout/keys.ts";
import { isObject, parseJson } from "../../kube/json.ts";
import { controllerReference, withEntries } from "../../kube/meta.ts";
import { mergeDiff } from "../../kube/patch.ts";
import type { Resource } from "../../kube/resource.ts";
import type { KubeObject } from "../../kube/types.ts";
import { type Action, patch } from "../../runtime/plan.ts";

type Changes = Readonly<Record<string, string | undefined>>;

const ANNOTATIONS = Object.values(MARKER);
const LABELS = [ROLLOUT_LABEL.stableRevision, ROLLOUT_LABEL.drivenDeployment];

export function annotated<T extends KubeObject>(object: T, changes: Changes): T {
  return {
    ...object,
    metadata: { ...object.metadata, annotations: withEntries(object.metadata.annotations, changes) },
  };
}

export function labelled<T extends KubeObject>(object: T, changes: Changes): T {
  return { ...object, metadata: { ...object.metadata, labels: withEntries(object.metadata.labels, changes) } };
}

export function annotationOf({ metadata }: KubeObject, key: string): string | undefined {
  return metadata.annotations?.[key];
}

/** A marker that holds a JSON object. Its fields are unchecked. */
function jsonMarker(object: KubeObject, key: string): Readonly<Record<string, unknown>> | undefined {
  const value = parseJson(annotationOf(object, key));
  return isObject(value) ? value : undefined;
}

export function isInRelease(workload: KubeObject): boolean {
  return annotationOf(workload, MARKER.inProgressing) !== undefined;
}

export function hasMarkers(workload: KubeObject): boolean {
  return ANNOTATIONS.some((key) => annotationOf(workload, key) !== undefined);
}

/** The workload with exactly the markers that `from` has, or with none. */
export function withMarkersOf<T extends KubeObject>(workload: T, from?: KubeObject): T {
  const { annotations, labels } = from?.metadata ?? {};
  const marked = annotated(workload, Object.fromEntries(ANNOTATIONS.map((key) => [key, annotations?.[key]])));
  return labelled(marked, Object.fromEntries(LABELS.map((key) => [key, labels?.[key]])));
}

export function controlledBy<T extends KubeObject>(workload: T, release: BatchRelease | undefined): T {
  return annotated(workload, {
    [MARKER.controlInfo]: release && JSON.stringify(controllerReference(BATCH_RELEASES, release)),
  });
}

export function controllerOfRelease(
  workload: KubeObject,
): { readonly name?: unknown; readonly uid?: unknown } | undefined {
  return jsonMarker(workload, MARKER.controlInfo);
}

/** One patch, guarded by version, or none if nothing differs. */
export function changeWorkload(
  resource: Resource,
  from: KubeObject,
  to: KubeObject,
  what: string,
  reason: string,
): Action[] {
  const difference = mergeDiff(from, to);
  if (!difference) return [];
  const write = { ...patch(resource, from, difference), fieldManager: RELEASE_FIELD_MANAGER };
  return [{ what, subject: from.metadata.name, reason, writes: [write], events: { failed: "FailedUpdateWorkload" } }];
}
