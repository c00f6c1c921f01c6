/** Applies TrafficPolicies in one proxy, in this order: circuit breaking, in-flight limit, token bucket, back-off. */
import { isListed } from "#api/mesh/ownership";
import type { Shaping } from "#api/mesh/table";
import type { AdmissionRule, RatePolicy, RequestRules } from "#api/mesh/traffic-policy";
import { TokenBucket } from "#kube/client/limits";
import { backoff, type Clock } from "#kube/time";
import type { AdmissionRequest } from "#runtime/admission/webhook";
import { type Request, refusal } from "./request.ts";

const MOST_FAILING = 10_000;

function covers({ resourceRules = [], nonResourceRules = [] }: RequestRules, { verb, path, target }: Request): boolean {
  const isBelow = (url: string): boolean => `${path}/`.startsWith(`${url.replace(/\/?\*?$/, "")}/`);
  if (!target) return nonResourceRules.some((rule) => isListed(rule.verbs, verb) && rule.nonResourceURLs.some(isBelow));
  const { group, resource, subresource, namespace } = target;
  return resourceRules.some(
    (rule) =>
      isListed(rule.verbs, verb) &&
      isListed(rule.apiGroups, group) &&
      isListed(rule.resources, subresource ? `${resource}/${subresource}` : resource) &&
      (namespace === undefined ? rule.clusterScope : isListed(rule.namespaces, namespace)),
  );
}

function coversReview(rule: AdmissionRule, review: AdmissionRequest, namespaced: boolean): boolean {
  const { group, version, resource } = review.resource;
  const isWanted = (pattern: string): boolean => {
    const [parent = "", child = ""] = pattern.split("/");
    return isListed([parent], resource) && isListed([child], review.subResource ?? "");
  };
  return (
    isListed(rule.operations, review.operation) &&
    isListed(rule.apiGroups, group) &&
    isListed(rule.apiVersions, version) &&
    (rule.resources ?? []).some(isWanted) &&
    isListed([rule.scope ?? "*"], namespaced ? "Namespaced" : "Cluster")
  );
}

class Limiter {
  private inFlight = 0;
  private readonly bucket?: TokenBucket;
  private readonly failing = new Map<string, { readonly count: number; readonly until: number }>();

  constructor(
    readonly name: string,
    readonly policy: RatePolicy,
    private readonly clock: Clock,
  ) {
    this.bucket = policy.bucket && new TokenBucket(clock, policy.bucket.qps, policy.bucket.burst);
  }

  /** Why the request has to wait, and for how many milliseconds. Asking costs nothing. */
  obstacle(key: string): { why: string; wait: number } | undefined {
    const { maxInFlight = Infinity } = this.policy;
    if (this.inFlight >= maxInFlight) return { why: `${maxInFlight} requests are in flight`, wait: 0 };
    const refill = this.bucket?.wait() ?? 0;
    if (refill > 0) return { why: "its bucket is empty", wait: refill };
    const { count = 0, until = 0 } = this.failing.get(key) ?? {};
    const wait = until - this.clock.elapsed();
    return wait > 0 ? { why: `this request has failed ${count} times in a row`, wait } : undefined;
  }

  enter(): void {
    this.inFlight++;
    this.bucket?.take();
  }

  leave(key: string, failed: boolean): void {
    this.inFlight--;
    const count = (this.failing.get(key)?.count ?? 0) + 1;
    this.failing.delete(key);
    const slowing = this.policy.exponentialBackoff;
    if (!failed || !slowing) return;
    const excess = count - (slowing.continuouslyFailureTimes ?? 0);
    const delay = excess > 0 ? backoff(excess - 1, slowing.baseDelayInMillisecond, slowing.maxDelayInMillisecond) : 0;
    this.failing.set(key, { count, until: this.clock.elapsed() + delay });
    if (this.failing.size > MOST_FAILING) this.failing.delete(this.failing.keys().next().value ?? "");
  }
}

export class Shaper {
  private policies: readonly Shaping[] = [];
  private limiters = new Map<string, Limiter>();

  constructor(private readonly clock: Clock) {}

  /** A limit that has not changed keeps its counts. */
  configure(policies: readonly Shaping[], subset: string): void {
    this.policies = policies.filter(({ subsets }) => subsets?.includes(subset) ?? true);
    const limiters = this.policies.flatMap(({ name, rateLimiting }) =>
      (rateLimiting?.ratePolicies ?? []).map((policy) => {
        const key = JSON.stringify([name, policy]);
        return [key, this.limiters.get(key) ?? new Limiter(name, policy, this.clock)] as const;
      }),
    );
    this.limiters = new Map(limiters);
  }

  /** Throws the refusal, or returns the function to call, once, with the reply's code. */
  admit(request: Request, name = request.target?.name): (code: number) => void {
    const blocker = this.policies.find(({ circuitBreaking }) => covers(circuitBreaking?.apiServer ?? {}, request));
    if (blocker) throw refusal(417, `TrafficPolicy ${blocker.name} blocks this request; see its spec.circuitBreaking`);
    const limiters = [...this.limiters.values()].filter(({ policy }) => covers(policy.rules, request));
    const key = JSON.stringify([request.verb, request.path, name]);
    for (const limiter of limiters) {
      const { why, wait = 0 } = limiter.obstacle(key) ?? {};
      if (why) throw refusal(429, `Rate limited by TrafficPolicy ${limiter.name}: ${why}`, Math.ceil(wait / 1000) || 1);
    }
    for (const limiter of limiters) limiter.enter();
    return (code) => {
      for (const limiter of limiters) limiter.leave(key, code >= 400);
    };
  }

  /** The name of a policy that blocks the review. */
  blockerOf(review: AdmissionRequest, namespaced: boolean): string | undefined {
    return this.policies.find(({ circuitBreaking }) =>
      circuitBreaking?.webhook?.admissionRules?.some((rule) => coversReview(rule, review, namespaced)),
    )?.name;
  }
}
