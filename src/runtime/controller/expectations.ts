/** The stale-read guard: a plan never runs on a view older than its controller's own last writes. */
import { type Address, isTerminating, type KubeObject, keyOf, versionOf } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { matches } from "#kube/selector";
import type { Cache } from "../cache/cache.ts";
import type { Informer } from "../cache/informer.ts";

/** What the reply to a write proved about one object. */
export type Evidence = { readonly resource: Resource; readonly address: Address } & (
  | { readonly is: "written"; readonly object: KubeObject }
  | { readonly is: "deleted" | "newer"; readonly than: KubeObject }
  | { readonly is: "present" | "unknown" }
);

interface Expectation {
  readonly informer: Informer<KubeObject>;
  readonly address: Address;
  /** Absent after a write whose outcome is unknown: only reading the server settles that. */
  readonly met?: (held: KubeObject | undefined) => boolean;
}

function expectWritten(informer: Informer<KubeObject>, written: KubeObject): Expectation["met"] {
  const { uid, namespace, labels } = written.metadata;
  const version = versionOf(written);
  const { selector } = informer.source;
  const outsideWatch = selector !== undefined && !matches(selector, labels);
  return (held) =>
    held
      ? versionOf(held) >= version
      : outsideWatch || informer.sawDeletion(uid) || informer.hasListed(namespace, version);
}

function expect(informer: Informer<KubeObject>, evidence: Evidence): Expectation["met"] {
  if (evidence.is === "written") return expectWritten(informer, evidence.object);
  if (evidence.is === "present") return (held) => held !== undefined;
  if (!("than" in evidence)) return undefined;
  const { uid, resourceVersion } = evidence.than.metadata;
  if (evidence.is === "newer") return (held) => held?.metadata.resourceVersion !== resourceVersion;
  return (held) => held?.metadata.uid !== uid || isTerminating(held);
}

/** The writes of one key that the cache has yet to show. */
export class Expectations {
  private pending: Expectation[] = [];

  constructor(private readonly cache: Cache) {}

  note(evidence: Evidence): void {
    const address = { namespace: evidence.address.namespace, name: evidence.address.name };
    for (const informer of this.cache.running(evidence.resource)) {
      const [, onlyName = address.name] = /^metadata\.name=([^,]+)$/.exec(informer.source.fieldSelector ?? "") ?? [];
      if (informer.covers(address.namespace) && onlyName === address.name)
        this.pending.push({ informer, address, met: expect(informer, evidence) });
    }
  }

  /** `behind`: the watch should catch up by itself. `unknown`: it may have nothing to deliver. */
  check(): "fresh" | "behind" | "unknown" {
    this.pending = this.pending.filter(
      ({ informer, address, met }) => !informer.isOff && !met?.(informer.store.get(keyOf(address))),
    );
    if (this.pending.length === 0) return "fresh";
    return this.pending.every(({ met }) => met) ? "behind" : "unknown";
  }

  /** Reads the namespaces in question from the server instead of waiting for the watch. */
  async readServer(): Promise<void> {
    await Promise.all(this.pending.map(({ informer, address }) => informer.refresh(address.namespace)));
    this.pending = [];
  }
}
