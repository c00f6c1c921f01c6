/** Whether a requester could do by hand what the distribution asks of the manager. */
import { read } from "#api/metadata/reader";
import { COPY_FROM } from "#api/resource-distribution/keys";
import type { Distribution } from "#api/resource-distribution/schema";
import { resourceOf, templateOf } from "#api/resource-distribution/template";
import { COPY_FROM_FIELD, distributionProblems, nameField, namesIn } from "#api/resource-distribution/validate";
import { keyOf } from "#kube/objects";
import { forbidden, type Problem } from "#kube/problem";
import { deniedTo } from "#runtime/admission/access-review";
import type { ObjectChange } from "#runtime/admission/webhook";
import type { View } from "#runtime/view";
import { openEndedField, SYSTEM_NAMESPACES } from "./targets.ts";

/** Each costs two reviews. A requester with rights in all namespaces needs none, and has no limit. */
const MOST_REVIEWED = 100;

interface Place {
  readonly field: string;
  /** Absent for all namespaces. */
  readonly namespace?: string;
}

function placesOf({ spec: { targets } }: Distribution): Place[] {
  const field = openEndedField(targets);
  if (field) return [{ field }];
  return namesIn(targets, "includedNamespaces")
    .map((namespace, i) => ({ field: nameField("includedNamespaces", i), namespace }))
    .filter(({ namespace }) => !SYSTEM_NAMESPACES.includes(namespace));
}

/** An edit also reaches the places that it drops, by deleting their copies. */
function placesReached({ object, old }: ObjectChange<Distribution>): Place[] {
  const before = old && distributionProblems(old).length === 0 ? placesOf(old) : [];
  const all = [...before.map((place) => ({ ...place, field: "spec.targets" })), ...placesOf(object)];
  return [...new Map(all.map((place) => [place.namespace, place])).values()];
}

function writeProblems(change: ObjectChange<Distribution>, view: View): Problem[] {
  const template = templateOf(change.object);
  const resource = resourceOf(template);
  const denied = (places: readonly Place[]): (Place & { readonly verb: string })[] =>
    deniedTo(
      view,
      change.user,
      places.flatMap((place) => [
        { ...place, resource, verb: "create" },
        { ...place, resource, verb: "update", name: template.metadata.name },
      ]),
    );
  const places = placesReached(change);
  if (places.length === 0 || denied([{ field: "" }]).length === 0) return [];
  const who = change.user?.username;
  if (places.length > MOST_REVIEWED) {
    const why = `${who} may not write ${resource.plural} in all namespaces, and so may name at most ${MOST_REVIEWED}`;
    return [forbidden("spec.targets.includedNamespaces", why)];
  }
  return denied(places).map(({ field, verb, namespace }) =>
    forbidden(
      field,
      `${who} may not ${verb} ${resource.plural} in ${namespace ? `namespace ${namespace}` : "all namespaces"}`,
    ),
  );
}

function readProblems({ object, user }: ObjectChange<Distribution>, view: View): Problem[] {
  const source = read(COPY_FROM, object.metadata);
  const resource = resourceOf(templateOf(object));
  return deniedTo(view, user, source ? [{ ...source, resource, verb: "get" }] : []).map((address) =>
    forbidden(COPY_FROM_FIELD, `${user?.username} may not get ${resource.kind} ${keyOf(address)}`),
  );
}

/** For a valid distribution. */
export function accessProblems(change: ObjectChange<Distribution>, view: View): Problem[] {
  return [...readProblems(change, view), ...writeProblems(change, view)];
}
