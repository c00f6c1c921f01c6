/** Extra managers that each run some controllers for some namespaces, behind the mesh's proxy. */
import { compareText } from "#kube/json";
import { keyOf, type Lease, type StringMap } from "#kube/objects";
import type { Feature } from "#runtime/feature";

/** On the installed manager's Lease. It outlasts the holder, so shards work on while no manager leads. */
const LEFT_TO_SHARDS = "trimtab.io/left-to-shards";

export interface Sharding {
  /** A shard runs these controllers and nothing else. The installed manager runs all but these. */
  readonly controllers: readonly string[];
  readonly isShard: boolean;
}

export function shardingOf(features: readonly Feature[], only: string | undefined, skip: string | undefined): Sharding {
  if (only !== undefined && skip !== undefined)
    throw new Error("give --only-controllers or --skip-controllers, not both");
  const isShard = only !== undefined;
  const controllers = (only ?? skip ?? "").split(",").flatMap((name) => name.trim() || []);
  const shardable = features
    .flatMap((feature) => feature.controllers ?? [])
    .flatMap((controller) => (controller.shardable ? controller.name : []))
    .sort(compareText);
  const unknown = controllers.find((name) => !shardable.includes(name));
  if (unknown !== undefined || (isShard && controllers.length === 0))
    throw new Error(
      `--${isShard ? "only" : "skip"}-controllers: "${unknown ?? ""}" cannot be sharded; these can: ${shardable.join(", ")}`,
    );
  return { controllers, isShard };
}

export function withinShard(features: readonly Feature[], { controllers, isShard }: Sharding): Feature[] {
  return features.map((feature) => ({
    ...feature,
    controllers: feature.controllers?.filter(({ name }) => controllers.includes(name) === isShard),
  }));
}

export function leaseAnnotations({ controllers }: Sharding): StringMap {
  return { [LEFT_TO_SHARDS]: controllers.join(",") };
}

export function saysWhatIsLeft({ metadata }: Lease): boolean {
  return metadata.annotations?.[LEFT_TO_SHARDS] !== undefined;
}

/** Why a shard must not run: two controllers of one object would undo each other's work. */
export function undelegated({ controllers, isShard }: Sharding, leases: readonly Lease[]): string | undefined {
  if (!isShard) return undefined;
  const installed = leases
    .filter(saysWhatIsLeft)
    .sort((a, b) => compareText(a.spec?.renewTime ?? "", b.spec?.renewTime ?? ""))
    .at(-1);
  if (!installed) return "this shard cannot see the installed manager's Lease; make leases public in the VirtualApp";
  const left = installed.metadata.annotations?.[LEFT_TO_SHARDS]?.split(",") ?? [];
  const kept = controllers.filter((name) => !left.includes(name));
  return kept.length === 0
    ? undefined
    : `the holder of the Lease ${keyOf(installed.metadata)} runs ${kept.join(", ")} itself; give it --skip-controllers`;
}
