/** The manager acts with its own rights, so a rule asks whether the requester could have done the same. */
import { accepted } from "#kube/client/client";
import { apiVersionOf, pathOf, type Resource, resource } from "#kube/resource";
import type { View } from "../view.ts";
import type { AdmissionRequest } from "./webhook.ts";

export const ACCESS_REVIEWS = resource(
  "authorization.k8s.io/v1",
  "SubjectAccessReview",
  "subjectaccessreviews",
  "Cluster",
);

interface Access {
  readonly verb: string;
  readonly resource: Pick<Resource, "group" | "plural">;
  readonly subresource?: string;
  /** Absent for all namespaces. */
  readonly namespace?: string;
  readonly name?: string;
}

/** Those of `wanted` that the user lacks, asked together. */
export function deniedTo<T extends Access>(view: View, user: AdmissionRequest["userInfo"], wanted: readonly T[]): T[] {
  // Only a command's own review has no user, and that stores nothing.
  if (!user) return [];
  const { username, ...identity } = user;
  const replies = view.ask(
    wanted.map(({ verb, resource: { group, plural }, subresource, namespace, name }) => ({
      method: "POST",
      path: pathOf(ACCESS_REVIEWS, {}),
      query: { dryRun: "All" },
      body: {
        apiVersion: apiVersionOf(ACCESS_REVIEWS),
        kind: ACCESS_REVIEWS.kind,
        spec: {
          ...identity,
          user: username,
          resourceAttributes: { namespace, verb, group, resource: plural, subresource, name },
        },
      },
    })),
  );
  const allowed = replies.map(
    (reply) => (accepted(reply) as { readonly status?: { readonly allowed?: boolean } }).status?.allowed === true,
  );
  return wanted.filter((_, i) => !allowed[i]);
}
