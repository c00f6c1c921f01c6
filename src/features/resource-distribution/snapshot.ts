import { DISTRIBUTED_LABEL } from "#api/resource-distribution/keys";
import type { Distribution } from "#api/resource-distribution/schema";
import { resourceOf, templateOf } from "#api/resource-distribution/template";
import { isControlledBy, isTerminating, type KubeObject } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Context } from "#runtime/context";
import { byOwnerUid } from "#runtime/view";
import { namespaceSource } from "#workload/sources";
import { COPY_SOURCES, type Copy, namesakes } from "./sources.ts";
import { type Reach, reachOf } from "./targets.ts";

export interface Snapshot extends Reach {
  readonly resource: Resource;
  readonly name: string;
  /** The namespaces that exist and are not terminating. */
  readonly active: ReadonlySet<string>;
  /** By namespace. */
  readonly copies: ReadonlyMap<string, Copy>;
  /** Copies that the watch cannot see: OpenKruise's, and those whose label someone has removed. */
  readonly unlabelled: ReadonlyMap<string, KubeObject>;
  /** The list shows a labelled copy that the watch does not, so one of them is behind. */
  readonly unsettled: boolean;
  /** Others' objects of the copies' name. */
  readonly foreign: ReadonlyMap<string, KubeObject>;
}

function perNamespace<T extends KubeObject>(objects: readonly T[]): Map<string, T> {
  return new Map(objects.map((object) => [object.metadata.namespace ?? "", object]));
}

const isLabelled = ({ metadata }: KubeObject): boolean => metadata.labels?.[DISTRIBUTED_LABEL] === "true";

export function snapshotOf(distribution: Distribution, context: Context): Snapshot {
  const { view, watchNamespace } = context;
  const template = templateOf(distribution);
  const [resource, { name }] = [resourceOf(template), template.metadata];
  const namespaces = view.all(namespaceSource);
  // Someone's clone of a copy under another name has the owner reference too, and is theirs.
  const isCopy = (object: KubeObject): boolean => object.metadata.name === name && isControlledBy(object, distribution);
  const owned = view.find(COPY_SOURCES[template.kind], byOwnerUid, distribution.metadata.uid);
  const copies = perNamespace(owned.filter(isCopy));
  const others = namesakes(context, resource, name).filter(({ metadata }) => !copies.has(metadata.namespace ?? ""));
  const { targets, kept } = reachOf(distribution, namespaces);
  return {
    targets: watchNamespace ? targets.filter((each) => each === watchNamespace) : targets,
    kept,
    resource,
    name,
    active: new Set(namespaces.filter((each) => !isTerminating(each)).map(({ metadata }) => metadata.name)),
    copies,
    unlabelled: perNamespace(others.filter((each) => isCopy(each) && !isLabelled(each))),
    unsettled: others.some((each) => isCopy(each) && isLabelled(each)),
    foreign: perNamespace(others.filter((each) => !isCopy(each))),
  };
}
