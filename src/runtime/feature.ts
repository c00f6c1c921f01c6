import type { GateName, Gates } from "../api/gates.ts";
import type { Kind } from "../api/kind.ts";
import type { Server } from "../kube/client/discovery.ts";
import { ApiError } from "../kube/errors.ts";
import { addressOf, keyOf } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject, PolicyRule } from "../kube/types.ts";
import type { ScopedWebhook } from "./admission/scope/scope.ts";
import type { Webhook } from "./admission/webhook.ts";
import { type Failure, type Plan, PlanError, type WaitReason } from "./plan.ts";
import type { Removal } from "./removal.ts";
import { itself, type Source } from "./source.ts";
import type { MetricSpec } from "./telemetry/metrics.ts";
import { Missing, type View } from "./view.ts";

/** A command-line flag that changes what a feature decides. */
export interface Flag {
  readonly name: string;
  readonly description: string;
  readonly default: boolean | number | string;
}

/** What decisions depend on besides the cluster's objects. */
export interface Settings {
  readonly gates: Gates;
  readonly server: Server;
  /** The manager's own. */
  readonly namespace: string;
  /** Values of features' flags by name, each of the type of its default. */
  readonly flags: Readonly<Record<string, Flag["default"]>>;
}

/** Everything that a plan or an admission rule may read. */
export interface Context extends Settings {
  readonly view: View;
  readonly now: number;
  readonly random: () => number;
  /** In a second review of a request: what its reservations were awarded, where that is not what they assumed. */
  readonly awards?: Readonly<Record<string, string>>;
}

export interface PlanContext extends Context {
  /** What went wrong in the previous pass for this key. Undefined in this process's first pass. */
  readonly failures?: readonly Failure[];
  /** By reason, since when this process's plans for this key have had such a wait. */
  readonly waitingSince?: ReadonlyMap<WaitReason, number>;
}

/** Which keys to plan again when an object changes. */
export interface Trigger<T extends KubeObject = KubeObject> {
  readonly source: Source<T>;
  /** Called for the object before and after the change. It must not start a watch or ask the server. */
  keys(object: T, view: View): readonly string[];
  /** Lets through only some modifications. Additions and deletions always count. */
  matters?(old: T, next: T): boolean;
  /** Do not start this watch until a plan reads from it. */
  readonly onDemand?: boolean;
}

/** Keeps the types of a trigger's functions tied to its source inside a list of triggers. */
export function on<T extends KubeObject>(
  source: Source<T>,
  keys: Trigger<T>["keys"] = itself,
  options: Pick<Trigger<T>, "matters" | "onDemand"> = {},
): Trigger {
  return { source, keys, ...options };
}

/** Keys of the owners of this kind, controlling or not, in any API version. */
export function ownerKeys({ kind, group, namespaced }: Resource, { metadata }: KubeObject): string[] {
  return (metadata.ownerReferences ?? [])
    .filter((owner) => owner.kind === kind && (group === "" || owner.apiVersion.startsWith(`${group}/`)))
    .map(({ name }) => keyOf({ namespace: namespaced ? metadata.namespace : undefined, name }));
}

export interface Controller {
  /** Such as `cloneset-controller`: the source of its events and the label of its metrics. */
  readonly name: string;
  /** The trigger on the kind that its keys name, if they name objects. `trimtab why` finds the controller by it. */
  readonly for?: Trigger;
  enabled?(this: void, settings: Settings): boolean;
  /** On any other kinds. */
  readonly triggers?: readonly Trigger[];
  /** Pure: the same key and context give the same plan. */
  plan(key: string, context: PlanContext): Plan;
  /** A counter, labelled `namespace` and `name`, of own writes that the watch did not deliver in time. */
  readonly missedWrites?: MetricSpec;
  /** A key's plan needs and writes only its own namespace, so a shard may run it. */
  readonly shardable?: true;
  /**
   * `trimtab plan` runs it, because it touches pods or holds them back. With `whole cluster`, only when every namespace
   * is read: it would take the pods of some for all that there are.
   */
  readonly inDryRun?: "always" | "whole cluster";
}

export function triggersOf(controller: Controller): readonly Trigger[] {
  return [...(controller.for ? [controller.for] : []), ...(controller.triggers ?? [])];
}

/** A `plan` for a controller whose keys are the objects of one source. There is nothing to do for one that is gone. */
export function forObject<T extends KubeObject>(
  source: Source<T>,
  plan: (object: T, context: PlanContext) => Plan,
): Controller["plan"] {
  return (key, context) => {
    const object = context.view.get(source, addressOf(key));
    if (!object) return {};
    const owner = { resource: source.resource, object };
    try {
      return { owner, ...plan(object, context) };
    } catch (cause) {
      // An overloaded server is no fault of the object, and the pass is tried again.
      const passing = cause instanceof ApiError && cause.code >= 429;
      throw cause instanceof Missing || passing ? cause : new PlanError(owner, cause);
    }
  };
}

export function allow({ group, plural }: Resource, verbs: readonly string[], subresource?: string): PolicyRule {
  return { apiGroups: [group], resources: [subresource ? `${plural}/${subresource}` : plural], verbs };
}

export const READ = ["get", "list", "watch"] as const;
export const MANAGE = [...READ, "create", "patch", "delete"] as const;

/** What a controller needs on its own kind. Some clusters require `finalizers` of whoever sets blockOwnerDeletion. */
export function allowReconciling(resource: Resource): PolicyRule[] {
  return [allow(resource, READ), allow(resource, ["patch"], "status"), allow(resource, ["update"], "finalizers")];
}

/** All of one capability. The manager is a list of these, and its CRDs, role and webhook entries come from that list. */
export interface Feature {
  readonly kinds?: readonly Kind[];
  readonly controllers?: readonly Controller[];
  readonly webhooks?: readonly Webhook[];
  readonly scopedWebhooks?: readonly ScopedWebhook[];
  readonly permissions: readonly PolicyRule[];
  readonly flags?: readonly Flag[];
  readonly removal?: Removal;
  /** Gates, off by default, that turn on something this feature has built. Those that only change a default are left out. */
  readonly optionalGates?: readonly GateName[];
}
