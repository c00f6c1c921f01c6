/** The requests about pods that a rule can ask to see. */
import { PODS } from "../kube/resource.ts";
import type { RequestKind } from "../runtime/scope/scope.ts";

export const POD_CREATE: RequestKind = { resource: PODS, operation: "CREATE" };
