import { keyOf } from "../kube/meta.ts";
import { pathOf } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import { type Claim, type Ruling, reversal } from "./claim.ts";
import { CLAIM_PATIENCE, Lane, type Ledgers, rule } from "./claim-lane.ts";
import { CacheView } from "./view.ts";

export interface Settlement extends Pick<Ruling<KubeObject>, "refusal" | "effects"> {
  /** Set if some claim was awarded something else than it assumed. */
  readonly awards?: Readonly<Record<string, string>>;
  /** Takes the granted claims back. */
  withdraw?(): Promise<unknown>;
}

interface Granted {
  readonly claim: Claim;
  readonly ruling: Ruling<KubeObject>;
}

function surprises(granted: readonly Granted[]): Settlement["awards"] {
  const awards = granted.flatMap(({ claim: { assumes }, ruling: { award } }) =>
    assumes && award !== undefined && award !== assumes.award ? [[assumes.name, award] as const] : [],
  );
  return awards.length > 0 ? Object.fromEntries(awards) : undefined;
}

/** Stores claims. Every write is conditional on the version that was judged, so any number of replicas can run one. */
export class Committer {
  private readonly lanes = new Map<string, Lane>();

  constructor(private readonly around: Ledgers) {}

  /** Grants all of the claims or none. They are written in order; of several refusals, the last one answers. */
  async commit(claims: readonly Claim[], dryRun = false): Promise<Settlement> {
    const deadline = this.around.host.clock.elapsed() + CLAIM_PATIENCE;
    const binding = claims.filter(({ optional }) => !optional);
    if (dryRun || (binding.length > 1 && !(await this.looksGrantable(binding)))) {
      const judged = await Promise.all(
        binding.map(async (claim) => ({ claim, ruling: await this.submit(claim, false, deadline) })),
      );
      const refused = judged.findLast(({ ruling }) => ruling.refusal);
      if (refused || dryRun) return refused?.ruling ?? { awards: surprises(judged) };
    }
    const granted: Granted[] = [];
    const withdraw = (): Promise<unknown> => Promise.all(granted.map((each) => this.undo(each.claim, each.ruling)));
    for (const claim of claims) {
      const ruling = await this.submit(claim, true, deadline);
      if (!ruling.refusal) granted.push({ claim, ruling });
      else if (!claim.optional) {
        await withdraw();
        return ruling;
      }
    }
    return { effects: granted.flatMap(({ ruling }) => ruling.effects ?? []), awards: surprises(granted), withdraw };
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
    await this.submit(reversal(claim, ruling), true, this.around.host.clock.elapsed() + CLAIM_PATIENCE / 2);
  }

  private submit(claim: Claim, record: boolean, deadline: number): Promise<Ruling<KubeObject>> {
    const key = pathOf(claim.source.resource, claim.address);
    const lane = this.lanes.get(key) ?? new Lane(claim, this.around, () => this.lanes.delete(key));
    this.lanes.set(key, lane);
    return lane.submit(claim, record, deadline);
  }
}
