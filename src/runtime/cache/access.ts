/** Tells a kind that cannot be listed for now from one that is not installed, or that we may not read. */
import type { Client } from "#kube/client/client";
import { hasCode } from "#kube/errors";
import { CRDS, type Resource } from "#kube/resource";
import type { Clock } from "#kube/time";

/** An API server that is starting refuses what it will soon allow, and so does one whose roles are being replaced. */
const GRACE = 15_000;

/**
 * `missing`: the CRD does not exist, so there are no objects. `denied` and `unserved`: there may be some that we cannot
 * see, so nobody may take the kind for empty.
 */
export type Obstacle = "missing" | "denied" | "unserved";

/** A decision asked for a kind that is `denied` or `unserved`. */
export class Unreadable extends Error {
  constructor(resource: Resource, obstacle: Obstacle) {
    super(describeObstacle(resource, obstacle));
  }
}

export function qualifiedName({ plural, group }: Pick<Resource, "plural" | "group">): string {
  return group ? `${plural}.${group}` : plural;
}

export function describeObstacle(resource: Resource, obstacle: Obstacle): string {
  const name = qualifiedName(resource);
  if (obstacle === "missing") return `the CRD ${name} is not installed`;
  return obstacle === "denied"
    ? `the manager may not list and watch ${name}`
    : `the API server does not serve ${name} in ${resource.version}`;
}

/** What the recent lists and watches of one resource have shown. */
export class Access {
  obstacle?: Obstacle;
  private refusedSince?: number;
  private watchDenied = false;

  constructor(
    private readonly resource: Resource,
    private readonly client: Client,
    private readonly clock: Clock,
  ) {}

  /** After a denial ends, the obstacle stays until the next list. */
  watched(denied: boolean): void {
    this.watchDenied = denied;
    if (denied) this.refused("denied");
  }

  listed(): void {
    if (this.watchDenied) return;
    this.obstacle = undefined;
    this.refusedSince = undefined;
  }

  async failed(error: unknown): Promise<void> {
    if (!hasCode(error, 403, 404)) return;
    if (error.code === 404 && (await this.lacksDefinition())) {
      this.obstacle = "missing";
      this.refusedSince = undefined;
      return;
    }
    this.refused(error.code === 403 ? "denied" : "unserved");
  }

  private refused(obstacle: Obstacle): void {
    this.refusedSince ??= this.clock.elapsed();
    if (this.clock.elapsed() - this.refusedSince >= GRACE) this.obstacle = obstacle;
  }

  /** A 404 for the list is not proof: the CRD may exist and serve another version. */
  private async lacksDefinition(): Promise<boolean> {
    const { group } = this.resource;
    if (!group.includes(".") || group.endsWith(".k8s.io")) return false;
    return this.client.get(CRDS, { name: qualifiedName(this.resource) }).then(
      (crd) => crd === undefined,
      () => this.obstacle === "missing",
    );
  }
}
