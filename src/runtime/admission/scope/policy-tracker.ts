import { createHash } from "node:crypto";
import type { Client } from "#kube/client/client";
import { jsonEqual, sortedJson } from "#kube/json";
import { type KubeObject, keyOf } from "#kube/objects";
import type { Resource } from "#kube/resource";
import type { Cache } from "../../cache/cache.ts";
import type { Source } from "../../view.ts";
import { type PendingPolicy, type PolicyVersion, UNKNOWABLE } from "./policy-version.ts";

const MODULUS = 2 ** 48;
const REMEMBERED = 256;

type Policy = KubeObject & { readonly spec?: unknown };

function hash(text: string): number {
  return createHash("sha256").update(text).digest().readUIntBE(0, 6);
}

export function specHash(policy: Policy): string {
  return hash(sortedJson(policy.spec)).toString(16);
}

export function sameRevision(a: Policy | undefined, b: Policy | undefined): boolean {
  return (
    a?.metadata.uid === b?.metadata.uid &&
    a?.metadata.generation === b?.metadata.generation &&
    jsonEqual(a?.spec, b?.spec)
  );
}

function weigh(policy: Policy | undefined): number {
  return policy ? hash(`${policy.metadata.uid} ${policy.metadata.generation} ${specHash(policy)}`) : 0;
}

function fulfils(policy: Policy | undefined, pending: PendingPolicy): boolean {
  const { uid, generation = 1 } = policy?.metadata ?? {};
  if (!policy || uid !== pending.uid) return false;
  return generation === pending.generation ? specHash(policy) === pending.spec : generation > pending.generation;
}

/** Which policies this replica's cache has seen, and how it catches up with a version that is ahead of it. */
export class PolicyTracker {
  private sum = 0;
  /** The digests of states that the cache has reached or passed. */
  private readonly passed = new Set<string>();

  constructor(
    readonly sources: readonly Source[],
    private readonly cache: Cache,
    private readonly client: Client,
    signal: AbortSignal,
  ) {
    const count = (old: KubeObject | undefined, next: KubeObject | undefined): void => {
      if (sameRevision(old, next)) return;
      this.sum = (this.sum + MODULUS + weigh(next) - weigh(old)) % MODULUS;
      this.remember(this.digest);
    };
    this.remember(this.digest);
    for (const source of sources) {
      const { store } = cache.informer(source);
      for (const policy of store.all()) count(undefined, policy);
      store.listen(count, signal);
    }
  }

  /** Of the cached policies' identities and specs. */
  get digest(): string {
    return this.sum.toString(16);
  }

  knows(digest: string | undefined): boolean {
    return digest !== undefined && this.passed.has(digest);
  }

  readable(): Source[] {
    return this.cache.readable(this.sources);
  }

  sourceOf({ plural }: PendingPolicy): Source | undefined {
    return this.readable().find(({ resource }) => resource.plural === plural);
  }

  hasSeen(pending: PendingPolicy): boolean {
    const source = this.sourceOf(pending);
    const informer = source && this.cache.informer(source);
    // To a watch with a selector, an object that stopped matching looks deleted, and it may match again.
    const deleted = !source?.selector && informer?.sawDeletion(pending.uid) === true;
    return deleted || fulfils(informer?.store.get(keyOf(pending)), pending);
  }

  /** Afterwards the cache has each stored policy that the version covers. Usually that takes no request. */
  async catchUp({ digest, pendingPolicies }: PolicyVersion, namespace: string | undefined): Promise<void> {
    if (!this.knows(digest)) {
      await Promise.all(this.readable().map((source) => this.cache.relist(source)));
      if (digest !== UNKNOWABLE) this.remember(digest);
    }
    const unseen = pendingPolicies.filter(
      (pending) => (!pending.namespace || pending.namespace === namespace) && !this.hasSeen(pending),
    );
    await Promise.all(unseen.map((pending) => this.fetch(pending)));
  }

  private async fetch(pending: PendingPolicy): Promise<void> {
    const source = this.sourceOf(pending);
    if (!source) return;
    const live = await this.client.get(source.resource as Resource<KubeObject>, pending);
    const cached = this.cache.informer(source).store.get(keyOf(pending));
    if (live && !sameRevision(source.slimmer()(live), cached)) await this.cache.relist(source, pending.namespace);
  }

  private remember(digest: string): void {
    this.passed.delete(digest);
    this.passed.add(digest);
    const [oldest] = this.passed;
    if (this.passed.size > REMEMBERED && oldest !== undefined) this.passed.delete(oldest);
  }
}
