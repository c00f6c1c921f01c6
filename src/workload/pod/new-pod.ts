import type { DraftMeta, KubeObject, PodTemplate } from "#kube/objects";
import { controllerReference, PODS, type Resource } from "#kube/resource";
import { type ActionType, type Create, create } from "#runtime/actions";

export const CREATE_POD: ActionType = {
  what: "create pod",
  done: "SuccessfulCreate",
  failed: "FailedCreate",
  slowStart: true,
};

/** A pod from a template, with the owner's own labels and annotations on top. */
export function newPod(
  resource: Resource,
  owner: KubeObject,
  { metadata = {}, spec }: PodTemplate,
  { name, labels, annotations }: Pick<DraftMeta, "labels" | "annotations"> & { readonly name: string },
): Create {
  return create(PODS, {
    metadata: {
      namespace: owner.metadata.namespace,
      name,
      generateName: `${owner.metadata.name}-`,
      labels: { ...metadata.labels, ...labels },
      annotations: { ...metadata.annotations, ...annotations },
      finalizers: metadata.finalizers,
      ownerReferences: [controllerReference(resource, owner)],
    },
    spec,
  });
}
