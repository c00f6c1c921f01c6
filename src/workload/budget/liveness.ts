import type { Gates } from "#api/gates";
import { ANNOTATION } from "#api/keys";
import type { KubeObject } from "#kube/objects";
import { budgetsAreOn } from "./reservation.ts";

/** A pod opts in to enhanced liveness to be restarted within its budget, so that needs no gate for updates. */
export function gatesForLiveness(gates: Gates): Gates {
  return { ...gates, PodUnavailableBudgetUpdateGate: budgetsAreOn({ gates }) };
}

/** The IDs of the containers, if the request is for failed liveness probes. */
export function failedContainersOf({ metadata }: KubeObject): string[] | undefined {
  return metadata.annotations?.[ANNOTATION.failedContainers]?.split(",");
}

/** The gates under which a ContainerRecreateRequest spends its pod's budget. */
export function gatesForRequest(request: KubeObject, gates: Gates): Gates {
  return failedContainersOf(request) ? gatesForLiveness(gates) : gates;
}
