/** Carries out admission: runs a pure rule, stores its reservations, widens scopes for a policy, and reports. */
import { type Kind, toStored } from "#api/kind";
import { messageOf } from "#kube/errors";
import { isList, isObject } from "#kube/json";
import type { KubeObject } from "#kube/objects";
import { CacheView, contextOf } from "../cache/cache-view.ts";
import type { Context } from "../context.ts";
import { applyEffects, type EffectSinks } from "../telemetry/effects.ts";
import type { BatcherOptions } from "./reservations/batcher.ts";
import { Committer } from "./reservations/committer.ts";
import { sameRevision } from "./scope/policy-tracker.ts";
import type { ScopeReconciler } from "./scope/reconciler.ts";
import type { AdmissionRequest, Verdict, Webhook } from "./webhook.ts";

const COMPONENT = "kruise-manager";
/** Well within the 10 s that the API server gives a scoped webhook. */
const LONGEST_WIDENING = 6000;
const TRIES_BEFORE_FAILING_OPEN = 4;

/** An Eviction can ask for a dry run in its body too. */
function isDryRun({ dryRun, subResource, object }: AdmissionRequest): boolean {
  const options: unknown = subResource && isObject(object) ? object.deleteOptions : undefined;
  return dryRun === true || (isObject(options) && isList(options.dryRun) && options.dryRun.length > 0);
}

export class Admitter {
  private readonly committer: Committer;

  constructor(
    private readonly options: BatcherOptions & EffectSinks,
    private readonly kinds: readonly Kind[],
    readonly reconcilers: readonly ScopeReconciler[],
  ) {
    this.committer = new Committer(options);
  }

  judge(webhook: Webhook, request: AdmissionRequest): Promise<Verdict> {
    return this.failingClosed(webhook.name, request, async () => {
      const verdict = await this.settle(request, (context) => webhook.review(request, context));
      if (verdict.refusal || webhook.phase === "mutating") return verdict;
      return { ...verdict, warnings: [...(verdict.warnings ?? []), ...(await this.widen(request))] };
    });
  }

  async judgeInScope(
    reconciler: ScopeReconciler,
    request: AdmissionRequest,
    segments: readonly string[],
  ): Promise<Verdict> {
    const { name, failsOpen } = reconciler.webhook;
    const review = async (tries: number): Promise<Verdict> => {
      try {
        return await this.settle(request, await reconciler.reviewerFor(request, segments));
      } catch (error) {
        if (tries === 1) throw error;
        return review(tries - 1);
      }
    };
    // A webhook that fails open lets the request through on an error, and nobody retries it. So retry here.
    const verdict = await this.failingClosed(name, request, () => review(failsOpen ? TRIES_BEFORE_FAILING_OPEN : 1));
    if (verdict.object && !isDryRun(request)) await this.widenAfter(request, verdict.object as KubeObject);
    return failsOpen && verdict.refusal?.code === 500 ? {} : verdict;
  }

  /** Widens the fail-open scopes for a mutated object. The request waits briefly for that, and never fails with it. */
  private async widenAfter(request: AdmissionRequest, object: KubeObject): Promise<void> {
    const { clock, log } = this.options.host;
    const followers = this.reconcilers.filter(({ webhook }) => webhook.failsOpen);
    await new Promise<void>((resolve) => {
      const cancel = clock.after(LONGEST_WIDENING, resolve);
      void Promise.all(followers.map((reconciler) => reconciler.admitMutated(request, object)))
        .catch((error: unknown) => log.warn({ name: request.name, error: messageOf(error) }, "a scope did not widen"))
        .finally(() => {
          cancel();
          resolve();
        });
    });
  }

  private async settle(request: AdmissionRequest, review: (context: Context) => Verdict): Promise<Verdict> {
    const view = new CacheView(this.options.cache, this.options.client);
    const decide = (awards?: Context["awards"]): Promise<Verdict> =>
      view.decide(() => review({ ...contextOf(this.options, view), awards }));
    const first = await decide();
    const dryRun = isDryRun(request);
    const reservations = first.refusal ? [] : (first.reservations ?? []);
    const settled = reservations.length > 0 ? await this.committer.commit(reservations, dryRun) : {};
    const { refusal, effects = [], awards } = settled;
    // The reservations are stored. If they won something unexpected, review again to make the object match.
    const verdict = awards ? await decide(awards) : first;
    if (verdict.refusal) await settled.withdraw?.();
    if (!dryRun) applyEffects(refusal ? effects : [...(verdict.effects ?? []), ...effects], COMPONENT, this.options);
    return refusal ? { refusal, warnings: verdict.warnings } : verdict;
  }

  /** By the validating phase an object has its name, UID and generation. */
  private async widen(request: AdmissionRequest): Promise<string[]> {
    const { object, oldObject, resource: written } = request;
    const kind = this.kinds.find(
      ({ resource }) => resource.group === written.group && resource.plural === written.resource,
    );
    const reconcilers = this.reconcilers.filter((reconciler) => kind && reconciler.follows(kind.resource));
    if (!kind || !object || reconcilers.length === 0) return [];
    const policy = toStored(kind, written.version, object);
    const old = oldObject ? toStored(kind, written.version, oldObject) : undefined;
    if (old && sameRevision(old, policy)) return [];
    const warnings = await Promise.all(
      reconcilers.map((reconciler) => reconciler.admit(kind.resource, policy, old, isDryRun(request))),
    );
    return [...new Set(warnings.flat())];
  }

  private async failingClosed(
    webhook: string,
    request: AdmissionRequest,
    work: () => Promise<Verdict>,
  ): Promise<Verdict> {
    try {
      return await work();
    } catch (error) {
      const { namespace, name } = request;
      this.options.host.log.error({ webhook, namespace, name, error: messageOf(error) }, "admission failed");
      return {
        refusal: { code: 500, reason: "InternalError", message: `cannot judge the request: ${messageOf(error)}` },
      };
    }
  }
}
