/** What the manager and a VirtualApp's proxies tell each other, through two ConfigMaps. */
import { isList, isObject, parseUserJson } from "#kube/json";
import type { ConfigMap, LabelSelector } from "#kube/objects";
import type { TrafficPolicySpec } from "./traffic-policy.ts";
import type { GroupResources, VirtualAppSpec } from "./virtual-app.ts";

export const MESH_KEY = {
  /** A pod's label: the VirtualApp whose proxy it has. */
  injected: "ctrlmesh.kruise.io/virtual-app-injected",
  /** The label of what the manager makes for a VirtualApp. */
  app: "ctrlmesh.kruise.io/virtual-app",
  /** A pod's annotation: the account that its proxy works as. */
  account: "ctrlmesh.kruise.io/service-account",
  /** A pod's annotation, set by its author: the operator keeps the real token. */
  keepToken: "ctrlmesh.kruise.io/keep-token",
} as const;

export const PROXY_PORTS = { health: 5441, api: 5443, webhook: 5445 } as const;

/** The subset of pods that are in no named one. */
export const DEFAULT_SUBSET = "";

export const routesName = (app: string): string => `ctrlmesh-routes-${app}`;
export const reportsName = (app: string): string => `ctrlmesh-reports-${app}`;

/** A `Match`. One with no `objectSelector` holds in the namespaces that list its `id`. */
export interface Rule {
  readonly id: number;
  readonly resources?: readonly GroupResources[];
  readonly objectSelector?: LabelSelector;
}

/** A VirtualApp's rules, with the namespaces looked up. */
export interface Route {
  readonly limits: readonly Rule[];
  /** In order: the first that holds gives the owner. */
  readonly claims: readonly (Rule & { readonly subset: string })[];
  readonly shared: readonly GroupResources[];
  readonly defaultOnlyAgents: readonly string[];
  /** Every namespace, grouped by the rules that hold in it. */
  readonly namespaces: readonly { readonly rules: readonly number[]; readonly names: readonly string[] }[];
}

export interface TableMember {
  readonly uid: string;
  readonly subset: string;
  /** Where a ready pod takes reviews, and the SHA-256 of the certificate that it presents. */
  readonly peer?: { readonly host: string; readonly port: number; readonly fingerprint: string };
}

export interface Shaping extends Omit<TrafficPolicySpec, "targetVirtualApps"> {
  readonly name: string;
  /** All, when absent. */
  readonly subsets?: readonly string[];
}

/** Who may write where. Two tables that proxies can hold at one time never give one object to two subsets. */
export interface Ownership {
  /** Oldest first. A subset owns only what all of them give it, so more than one is a hand-over under way. */
  readonly routes: readonly Route[];
  /** Deleted namespaces that some proxy may still think it owns. One made again under such a name has no writer yet. */
  readonly retired: readonly string[];
  /** Nobody writes yet: pods may be running with no proxy, or by an earlier table. */
  readonly closed?: true;
  /** The hand-over ends once every proxy has applied the table of this number. */
  readonly fence: number;
}

export interface Table extends Ownership {
  readonly format: 1;
  readonly serial: number;
  readonly configuration?: VirtualAppSpec["configuration"];
  readonly members: readonly TableMember[];
  readonly policies: readonly Shaping[];
}

/** What one proxy says of itself, under its pod's UID. */
export interface Report {
  /** The UID of the table's ConfigMap: numbers start again in a new one. */
  readonly table: string;
  /** No write that this table forbids is under way. */
  readonly applied: number;
  readonly subset: string;
  /** Why the pod has to be replaced. */
  readonly stale?: string;
  readonly leaderSince?: number;
  readonly webhook?: { readonly port: number; readonly fingerprint: string };
}

export const TABLE_KEY = "table.json";

export function tableIn(routes: ConfigMap | undefined): Table | undefined {
  const table = parseUserJson(routes?.data?.[TABLE_KEY]);
  const readable =
    isObject(table) &&
    table.format === 1 &&
    [table.serial, table.fence].every(Number.isInteger) &&
    [table.retired, table.members, table.policies].every(isList) &&
    isList(table.routes) &&
    table.routes.length > 0 &&
    table.routes.every(
      (route) =>
        isObject(route) &&
        [route.limits, route.claims, route.shared, route.defaultOnlyAgents, route.namespaces].every(isList),
    );
  return readable ? (table as unknown as Table) : undefined;
}

export function reportIn(text: string | undefined): Report | undefined {
  const report = parseUserJson(text);
  const readable = isObject(report) && Number.isInteger(report.applied) && typeof report.subset === "string";
  return readable ? (report as unknown as Report) : undefined;
}

export function isHandingOver({ routes, retired, closed }: Ownership): boolean {
  return routes.length > 1 || retired.length > 0 || closed === true;
}
