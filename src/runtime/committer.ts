import { keyOf } from "../kube/meta.ts";
import { pathOf } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import type { Claim, Ruling } from "./claim.ts";
import { CLAIM_PATIENCE, Lane, type Ledgers, rule } from "./claim-lane.ts";
import { CacheView } from "./view.ts";

export type Settlement = Pick<Ruling<KubeObject>, "refusal" | "effects">;

/** Stores claims. Every write is conditional on the version that was judged, so any number of replicas can run one. */
export class Committer {
  private readonly lanes = new Map<string, Lane>();

  constructor(private readonly around: Ledgers) {}

  /** Grants all of the claims or none. They are written in order; of several refusals, the last one answers. */
  async commit(claims: readonly Claim[], dryRun = false): Promise<Settlement> {
    const deadline = this.around.host.clock.elapsed() + CLAIM_PATIENCE;
    if (dryRun || (claims.length > 1 && !(await this.looksGrantable(claims)))) {
      const rulings = await Promise.all(claims.map((claim) => this.submit(claim, false, deadline)));
      const refused = rulings.findLast(({ refusal }) => refusal);
      if (refused || dryRun) return refused ?? {};
    }
    const granted: { claim: Claim; ruling: Ruling<KubeObject> }[] = [];
    for (const claim of claims) {
      const ruling = await this.submit(claim, true, deadline);
      if (ruling.refusal) {
        await Promise.all(granted.map((each) => this.undo(each.claim, each.ruling)));
        return ruling;
      }
      granted.push({ claim, ruling });
    }
    return { effects: granted.flatMap(({ ruling }) => ruling.effects ?? []) };
  }

  private looksGrantable(claims: readonly Claim[]): Promise<boolean> {
    const { host, cache, client, settings } = this.around;
    const view = new CacheView(cache, client);
    const context = { ...settings, view, now: host.clock.now(), random: host.random };
    return view.decide(() =>
      claims.every((claim) => {
        const object = cache.mirror(claim.source).store.get(keyOf(claim.address));
        return object && !rule(claim, object, context).refusal;
      }),
    );
  }

  /** If this fails too, the record stays until its controller finds that nothing came of it. */
  private async undo(claim: Claim, ruling: Ruling<KubeObject>): Promise<void> {
    if (!ruling.undo) return;
    const reverse: Claim = { ...claim, decide: (object) => ({ status: ruling.undo?.(object) }) };
    await this.submit(reverse, true, this.around.host.clock.elapsed() + CLAIM_PATIENCE / 2);
  }

  private submit(claim: Claim, record: boolean, deadline: number): Promise<Ruling<KubeObject>> {
    const key = pathOf(claim.source.resource, claim.address);
    const lane = this.lanes.get(key) ?? new Lane(claim, this.around, () => this.lanes.delete(key));
    this.lanes.set(key, lane);
    return lane.submit(claim, record, deadline);
  }
}
