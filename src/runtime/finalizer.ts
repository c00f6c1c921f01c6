import { isTerminating } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import { type Action, type ActionType, act, patch } from "./plan.ts";

const ADD_FINALIZER: ActionType = { what: "add a finalizer to" };
const REMOVE_FINALIZER: ActionType = { what: "remove the finalizer of" };

/** The action that adds or removes a finalizer, if one is needed. None can be added to an object that is being deleted. */
export function keepFinalizer(resource: Resource, object: KubeObject, finalizer: string, wanted: boolean): Action[] {
  const { name, finalizers: present = [] } = object.metadata;
  if (present.includes(finalizer) === wanted || (wanted && isTerminating(object))) return [];
  const finalizers = wanted ? [...present, finalizer] : present.filter((each) => each !== finalizer);
  const write = patch(resource, object, { metadata: { finalizers } });
  return [
    wanted
      ? act(ADD_FINALIZER, name, "it will need cleaning up", write)
      : act(REMOVE_FINALIZER, name, "its clean-up is done", write),
  ];
}
