import { isTerminating } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import { type Action, patch } from "./plan.ts";

/** The action that adds or removes a finalizer, if one is needed. None can be added to an object that is being deleted. */
export function keepFinalizer(resource: Resource, object: KubeObject, finalizer: string, wanted: boolean): Action[] {
  const { name, finalizers: present = [] } = object.metadata;
  if (present.includes(finalizer) === wanted || (wanted && isTerminating(object))) return [];
  const finalizers = wanted ? [...present, finalizer] : present.filter((each) => each !== finalizer);
  const [what, reason] = wanted
    ? ["add a finalizer to", "it will need cleaning up"]
    : ["remove the finalizer of", "its clean-up is done"];
  return [{ what, subject: name, reason, writes: [patch(resource, object, { metadata: { finalizers } })] }];
}
