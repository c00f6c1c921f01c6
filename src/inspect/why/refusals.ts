/** Why an action that is due has not happened. The manager keeps its failures in memory, so they are found again. */

import { ApiError } from "#kube/errors";
import { PATCH_TYPES } from "#kube/patch";
import { apiVersionOf, pathOf } from "#kube/resource";
import type { Write } from "#runtime/actions";
import type { Refusal } from "#runtime/admission/reservations/reservation";
import { askOne } from "#runtime/view";
import { admit, requestFor } from "../cluster/admit.ts";
import type { ClusterCopy } from "../cluster/cluster-copy.ts";

/** A deletion is judged here, by our own rules: no request for one is sent, not even as a dry run. */
export async function refusalOf(cluster: ClusterCopy, write: Write): Promise<Refusal | undefined> {
  const { resource } = write;
  if (write.verb === "delete") {
    const whole = await cluster.read(resource, write.target.metadata);
    return whole && (await admit(cluster, requestFor("DELETE", resource, undefined, whole), true)).refusal;
  }
  const query = { dryRun: "All" };
  const { code, body } = await cluster.decide(({ view }) =>
    askOne(
      view,
      write.verb === "create"
        ? {
            method: "POST",
            path: pathOf(resource, { namespace: write.object.metadata.namespace }),
            query,
            body: { apiVersion: apiVersionOf(resource), kind: resource.kind, ...write.object },
          }
        : {
            method: "PATCH",
            path: pathOf(resource, write.target.metadata, write.subresource),
            query,
            body: write.patch,
            contentType: PATCH_TYPES[write.type],
          },
    ),
  );
  const { message, status } = new ApiError(code, body);
  // Ignore a refusal for the user's own lack of rights: it says nothing about the manager's.
  const isPersonal = / is forbidden: (User |cannot set )/.test(message);
  if (code < 400 || [404, 409].includes(code) || isPersonal) return undefined;
  return { code, message: message.split("\n")[0] ?? "", details: status.details };
}
