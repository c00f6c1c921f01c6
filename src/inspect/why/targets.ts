import type { Kind } from "../../api/kind.ts";
import { DEPLOYMENTS, PODS } from "../../kube/resource.ts";
import { KINDS } from "../kinds.ts";

/** What `trimtab why` can be asked about. */
export const TARGETS: readonly { readonly kind: Pick<Kind, "resource" | "shortNames"> }[] = [
  ...KINDS,
  { resource: DEPLOYMENTS, shortNames: ["deploy"] },
  { resource: PODS, shortNames: ["po"] },
].map((kind) => ({ kind }));
