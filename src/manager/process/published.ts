/** What the leader says of itself on its Lease, so that commands decide as it does. */
import { enabledGates, type Gates, parseGates } from "#api/gates";
import { isList, isObject, parseJson } from "#kube/json";
import type { Lease, StringMap } from "#kube/objects";
import { VERSION } from "#kube/version";
import type { Settings } from "#runtime/context";
import type { Feature } from "#runtime/feature";

const KEY = "trimtab.io/manager";

export interface Published extends Omit<Settings, "server"> {
  readonly version: string;
  /** What is off, and why. */
  readonly outages: readonly string[];
}

export function defaultFlags(features: readonly Feature[]): Settings["flags"] {
  return Object.fromEntries(features.flatMap(({ flags = [] }) => flags.map((flag) => [flag.name, flag.default])));
}

export function publication(
  { gates, flags, namespace }: Omit<Settings, "server">,
  outages: readonly string[] = [],
): StringMap {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  const published = { version: VERSION, namespace, gates: enabledGates(gates), flags, timeZone, outages };
  return { [KEY]: JSON.stringify(published) };
}

/** Gates that only another version knows are left out. */
export function publishedIn({ metadata }: Lease): Published | undefined {
  const value = parseJson(metadata.annotations?.[KEY]);
  if (!isObject(value) || !isList(value.gates) || !isObject(value.flags)) return undefined;
  const enabled = value.gates;
  const gates = Object.fromEntries(Object.keys(parseGates("")).map((name) => [name, enabled.includes(name)]));
  return {
    version: String(value.version),
    namespace: String(value.namespace),
    timeZone: typeof value.timeZone === "string" ? value.timeZone : undefined,
    gates: gates as Gates,
    flags: value.flags as Settings["flags"],
    outages: isList(value.outages) ? value.outages.filter((each) => typeof each === "string") : [],
  };
}
