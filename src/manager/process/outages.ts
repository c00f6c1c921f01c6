/** Which features are off because a CRD is missing or a permission is denied. */
import type { ApiResponse, Transport } from "#kube/client/transport";
import { ApiError, hasCode } from "#kube/errors";
import { sortedSet } from "#kube/lists";
import type { PolicyRule } from "#kube/objects";
import { sameResource } from "#kube/resource";
import type { Clock } from "#kube/time";
import { describeObstacle, qualifiedName } from "#runtime/cache/access";
import type { Cache } from "#runtime/cache/cache";
import { type Feature, triggersOf } from "#runtime/feature";

/** A refused request is tried again within 30 s, so one that is not seen for this long no longer matters. */
const REMEMBERED = 90_000;
/** Only the text tells an authorizer's 403 from that of a quota or a webhook. */
const DENIAL = / cannot (\w+) resource "([^"]+)" in API group "([^"]*)"/;

interface Permission {
  readonly verb: string;
  readonly plural: string;
  readonly group: string;
}

/** The permissions that the API server has denied us lately. */
export class Denials {
  private readonly seen = new Map<string, Permission & { readonly at: number }>();

  constructor(private readonly clock: Clock) {}

  observing(inner: Transport): Transport {
    return {
      send: async (request, signal): Promise<ApiResponse> => {
        const response = await inner.send(request, signal);
        if (response.code === 403) this.note(new ApiError(response.code, response.body));
        return response;
      },
      stream: (request, onLine, signal) =>
        inner.stream(request, onLine, signal).catch((error: unknown) => {
          if (hasCode(error, 403)) this.note(error);
          throw error;
        }),
    };
  }

  recent(): Permission[] {
    for (const [key, { at }] of this.seen) if (this.clock.elapsed() - at > REMEMBERED) this.seen.delete(key);
    return [...this.seen.values()];
  }

  private note({ message }: ApiError): void {
    const [key, verb = "", plural = "", group = ""] = DENIAL.exec(message) ?? [];
    // The informers judge these, and know at once when they work again.
    if (key && verb !== "list" && verb !== "watch")
      this.seen.set(key, { verb, plural, group, at: this.clock.elapsed() });
  }
}

function nameOf({ kinds, controllers }: Feature): string {
  return kinds?.[0]?.resource.kind ?? controllers?.[0]?.name ?? "admission";
}

function grants({ apiGroups, resources, verbs }: PolicyRule, { verb, plural, group }: Permission): boolean {
  return Boolean(apiGroups?.includes(group) && resources?.includes(plural) && verbs.includes(verb));
}

function unlistable(features: readonly Feature[], cache: Cache): string[] {
  return cache.running().flatMap(({ source: { resource }, obstacle }) => {
    if (!obstacle) return [];
    const kinds = features.flatMap(({ kinds: own = [] }) => own.map((kind) => kind.resource));
    const stopped = features
      .flatMap(({ controllers = [] }) => controllers)
      .filter((it) =>
        triggersOf(it).some(({ source, onDemand }) => !onDemand && sameResource(source.resource, resource)),
      )
      .map(({ name }) => name);
    const off = kinds.some((own) => sameResource(own, resource)) ? [resource.kind] : stopped;
    const effect = off.length > 0 ? `off: ${off.join(", ")}` : `off: whatever reads a ${resource.kind}`;
    return [`${describeObstacle(resource, obstacle)} (${effect})`];
  });
}

/** One sentence for each cause, with what it turns off. */
export function outagesOf(features: readonly Feature[], cache: Cache, denials: Denials): string[] {
  // A request that no feature declares, such as for a pod's foreign owner, concerns that pod alone.
  const denied = denials.recent().flatMap((permission) => {
    const needing = features.filter(({ permissions }) => permissions.some((rule) => grants(rule, permission)));
    const names = sortedSet(needing.map(nameOf)).join(", ");
    return names ? [`the manager may not ${permission.verb} ${qualifiedName(permission)} (needed by: ${names})`] : [];
  });
  return sortedSet([...unlistable(features, cache), ...denied]);
}
