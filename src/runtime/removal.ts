import type { Resource } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import type { Source } from "./source.ts";

/** Work that would be left half done if the manager went away now. */
export interface UnderWay<T extends KubeObject = KubeObject> {
  readonly source: Source<T>;
  /** Completes a sentence about the object, such as "is being updated in place". Undefined if it is at rest. */
  describe(object: T): string | undefined;
}

/** Keeps the type of `describe` tied to its source inside a list. */
export function underWay<T extends KubeObject>(source: Source<T>, describe: UnderWay<T>["describe"]): UnderWay {
  return { source, describe };
}

/** What `trimtab uninstall` has to know about a feature. The uninstall hook's role is generated from it. */
export interface Removal {
  /** Uninstalling is refused while any of these describes an object. */
  readonly underWay?: readonly UnderWay[];
  /** Finalizers that only the manager would remove. */
  readonly finalizers?: readonly { readonly resource: Resource; readonly name: string }[];
  /** Built-in kinds whose objects the feature's kinds own. */
  readonly dependents?: readonly Resource[];
}
