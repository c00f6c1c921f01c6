import type { Kind } from "../../api/kind.ts";
import { DAEMON_SETS, DEPLOYMENTS, PODS, STATEFUL_SETS } from "../../kube/resource.ts";
import { KINDS } from "../catalog.ts";

/** What `trimtab why` can be asked about. */
export const TARGETS: readonly { readonly kind: Pick<Kind, "resource" | "shortNames"> }[] = [
  ...KINDS,
  { resource: DEPLOYMENTS, shortNames: ["deploy"] },
  { resource: STATEFUL_SETS, shortNames: ["sts"] },
  { resource: DAEMON_SETS, shortNames: ["ds"] },
  { resource: PODS, shortNames: ["po"] },
].map((kind) => ({ kind }));
