import { type Container, entry, type PodSpec, type Resources, type StringMap } from "./objects.ts";
import { parseQuantity, sameQuantity } from "./quantity.ts";

/** The resources that decide a pod's QoS class, and the only ones that can change in place. */
export const COMPUTE_RESOURCES = ["cpu", "memory"] as const;

/** A pod's container requests whatever it only limits; a template does not show that. */
export function effectiveResources(resources: Resources | undefined): { requests: StringMap; limits: StringMap } {
  return { requests: { ...resources?.limits, ...resources?.requests }, limits: { ...resources?.limits } };
}

export function qosClass(
  spec: Pick<PodSpec, "containers" | "initContainers">,
): "Guaranteed" | "Burstable" | "BestEffort" {
  const isSet = (value: string | undefined): boolean => (parseQuantity(value ?? "")?.nanos ?? 0n) > 0n;
  const pairs = [...spec.containers, ...(spec.initContainers ?? [])].flatMap(({ resources }) => {
    const { requests, limits } = effectiveResources(resources);
    return COMPUTE_RESOURCES.map((name) => ({ request: requests[name], limit: limits[name] }));
  });
  if (!pairs.some(({ request, limit }) => isSet(request) || isSet(limit))) return "BestEffort";
  return pairs.every(({ request, limit }) => isSet(limit) && sameQuantity(request, limit)) ? "Guaranteed" : "Burstable";
}

export function sameComputeResources(a: Resources | undefined, b: Resources | undefined): boolean {
  return COMPUTE_RESOURCES.every(
    (name) =>
      sameQuantity(a?.requests?.[name], b?.requests?.[name]) && sameQuantity(a?.limits?.[name], b?.limits?.[name]),
  );
}

/** What the scheduler sets aside for a pod, in billionths by resource. */
export function podRequests({ containers, initContainers, overhead, resources }: PodSpec): Map<string, bigint> {
  const inits = initContainers ?? [];
  const asked = (of: Resources | undefined): StringMap => effectiveResources(of).requests;
  const names = [...containers, ...inits, { resources }].flatMap((each) => Object.keys(asked(each.resources)));
  const total = (name: string): bigint => {
    const amount = (map: StringMap | undefined): bigint => parseQuantity(entry(map, name) ?? "0")?.nanos ?? 0n;
    let [sidecars, peak] = [0n, 0n];
    // An init container runs beside the sidecars that started before it.
    for (const init of inits) {
      const during = sidecars + amount(asked(init.resources));
      if (during > peak) peak = during;
      if (init.restartPolicy === "Always") sidecars = during;
    }
    const running = containers.reduce((sum, each) => sum + amount(asked(each.resources)), sidecars);
    return (amount(resources?.requests) || (running > peak ? running : peak)) + amount(overhead);
  };
  return new Map([...new Set([...names, ...Object.keys(overhead ?? {})])].map((name) => [name, total(name)]));
}

export function restartsOnResize(
  { resources: before, resizePolicy = [] }: Container,
  { resources: after }: Partial<Container> = {},
): boolean {
  return resizePolicy.some(
    ({ resourceName: name, restartPolicy }) =>
      restartPolicy === "RestartContainer" &&
      !(
        sameQuantity(before?.limits?.[name], after?.limits?.[name]) &&
        sameQuantity(before?.requests?.[name], after?.requests?.[name])
      ),
  );
}
