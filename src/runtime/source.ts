import { keyOf } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject, LabelSelector, ObjectMeta } from "../kube/types.ts";

/** Something to watch, and the form in which to cache it. Everyone who uses the same value shares one watch. */
export interface Source<T extends KubeObject = KubeObject> {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly selector?: LabelSelector;
  readonly fieldSelector?: string;
  /** Cuts from the server's JSON what the slimmer would drop anyway. */
  readonly trim?: (text: string) => string;
  /** Called once for each store, so that the function it returns can share repeated values among objects. */
  readonly slimmer: () => (whole: KubeObject) => T;
}

function withoutManagedFields<T extends KubeObject>(whole: T): T {
  const { managedFields: _, ...metadata }: ObjectMeta & { readonly managedFields?: unknown } = whole.metadata;
  return { ...whole, metadata };
}

/** Caches whole objects, less `managedFields`. */
export function source<T extends KubeObject>(
  resource: Resource<T>,
  filter: Pick<Source, "namespace" | "selector" | "fieldSelector"> = {},
): Source<T> {
  return { resource, ...filter, slimmer: () => (whole) => withoutManagedFields(whole as T) };
}

/** The keys under which an object can be looked up. A store builds an index on first use, so keep it in a constant. */
export type Index<T> = (object: T) => readonly string[];

export const byNamespace: Index<KubeObject> = ({ metadata }) => [metadata.namespace ?? ""];

export const byOwnerUid: Index<KubeObject> = ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? [];

/** The object's own key: a trigger for the kind that a controller is about. */
export function itself({ metadata }: KubeObject): string[] {
  return [keyOf(metadata)];
}
