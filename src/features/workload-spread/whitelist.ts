/** The custom kinds of workload that an administrator lets a WorkloadSpread target. */
import type { TypeOf } from "#api/fields";
import { list, object, optional, text } from "#api/schema";
import type { Context } from "#runtime/context";
import type { Reference } from "#workload/owners/controllers";
import { KIND_FIELDS, listedKind } from "#workload/owners/custom-kinds";

const entry = object("", {
  ...KIND_FIELDS,
  replicaspath: optional(text()),
  subresources: optional(list("", object("", KIND_FIELDS))),
});

type CustomKind = TypeOf<typeof entry>;

/** The kind's entry as the server has it now, or why there is none. */
export function whitelisted(reference: Reference, context: Context): CustomKind | string {
  return listedKind<CustomKind>({ key: "WorkloadSpread_Watch_Custom_Workload_WhiteList", entry }, reference, context);
}
