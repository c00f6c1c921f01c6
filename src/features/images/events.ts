import { NODE_IMAGES, type NodeImage, type Tag } from "#api/images/node-image";
import { resource } from "#kube/resource";
import type { Effect } from "#runtime/telemetry/effects";

/** A Warning on the NodeImage, and on each owner of the tag. */
export function pullFailed(node: NodeImage, tag: Tag, image: string, error: string): Effect[] {
  const message = `node ${node.metadata.name} cannot pull ${image}: ${error}`;
  const event = { type: "Warning", reason: "PullImageFailed", message } as const;
  const owners = (tag.ownerReferences ?? []).map(
    ({ apiVersion = "v1", kind = "", namespace, name = "", uid = "" }) => ({
      resource: resource(apiVersion, kind, ""),
      object: { metadata: { namespace, name, uid, resourceVersion: "", creationTimestamp: "" } },
    }),
  );
  return [{ resource: NODE_IMAGES, object: node }, ...owners].map((on) => ({ event, on }));
}
