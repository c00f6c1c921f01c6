/** Notices other managers of the same objects by their Leases. Two of them would undo each other's work. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Client } from "#kube/client/client";
import { keyOf, type Lease } from "#kube/objects";
import { LEASES } from "#kube/resource";
import type { Clock } from "#kube/time";
import { NAMES } from "../names.ts";
import type { ManagerOptions } from "./options.ts";
import { undelegated } from "./shards.ts";

const ROLLOUTS_LEASE = "71ddec2c.kruise.io";
/** A Lease that is this old at first sight is abandoned, whatever the difference between two machines' clocks. */
const ABANDONED = 300_000;

export interface OtherManager {
  readonly reason: string;
  /** The webhook configurations, CRDs and certificate are in its hands too. */
  readonly hasWebhooks: boolean;
}

/** Our pods are named as OpenKruise's are, so the identity says who we are. */
export function managerIdentity(): string {
  return `${hostname()}_trimtab-${randomUUID()}`;
}

export function isOurs(identity: string): boolean {
  return identity.includes("_trimtab-");
}

export function isAbandoned({ spec }: Lease, now: number): boolean {
  return !spec?.holderIdentity || !(now - Date.parse(spec.renewTime ?? "") < ABANDONED);
}

function otherManagerIn({ metadata, spec }: Lease, takeOver: boolean): OtherManager | undefined {
  const holder = spec?.holderIdentity;
  if (!holder || isOurs(holder)) return undefined;
  const held = `holds the Lease ${keyOf(metadata)}`;
  if (holder === NAMES.uninstaller) return { reason: `\`trimtab uninstall\` ${held}`, hasWebhooks: true };
  if (metadata.name === ROLLOUTS_LEASE || holder.startsWith("kruise-rollout-controller-manager-"))
    return { reason: `a Kruise Rollouts manager (${holder}) ${held}`, hasWebhooks: false };
  if (metadata.name === NAMES.lease || holder.startsWith(`${NAMES.deployment}-`))
    return { reason: `an OpenKruise manager (${holder}) ${held}`, hasWebhooks: !takeOver };
  return undefined;
}

/** Returns the function that looks. A holder counts until its Lease has gone unrenewed for its duration, by our own clock. */
export function otherManagerFinder(
  client: Client,
  clock: Clock,
  { sharding, takeOver, otherManagerNamespaces }: ManagerOptions,
): () => Promise<OtherManager | undefined> {
  let seen = new Map<string, { readonly version: string; readonly until: number }>();
  return async () => {
    const all = await client.list(LEASES, { fieldSelector: "metadata.namespace!=kube-node-lease" });
    const leases = all.filter(({ metadata }) => otherManagerNamespaces?.includes(metadata.namespace ?? "") ?? true);
    const before = seen;
    seen = new Map();
    const live = leases.flatMap((lease) => {
      const otherManager = otherManagerIn(lease, takeOver);
      if (!otherManager) return [];
      const { uid, resourceVersion: version } = lease.metadata;
      const old = before.get(uid);
      const duration = !old && isAbandoned(lease, clock.now()) ? 0 : (lease.spec?.leaseDurationSeconds ?? 15) * 1000;
      const until = old?.version === version ? old.until : clock.elapsed() + duration;
      seen.set(uid, { version, until });
      return clock.elapsed() < until ? [otherManager] : [];
    });
    const reason = undelegated(sharding, leases);
    if (reason) live.push({ reason, hasWebhooks: false });
    return live.find(({ hasWebhooks }) => hasWebhooks) ?? live[0];
  };
}
