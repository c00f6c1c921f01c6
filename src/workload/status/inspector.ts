/** What the commands that only look (`status`, `why`, `plan`, `check`, `doctor`) know about one kind. */
import { type Condition, findCondition } from "#kube/conditions";
import type { KubeObject } from "#kube/objects";
import type { Problem } from "#kube/problem";
import type { Resource } from "#kube/resource";
import type { Context, Settings } from "#runtime/context";
import { type Wait, type WaitReason, waitReason } from "#runtime/plan";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import type { Reference } from "../owners/controllers.ts";
import type { Pod } from "../pod/pod.ts";
import type { WrittenReference } from "../safety/references.ts";
import type { GateForecast, GateReport, RollbackForecast } from "./gates.ts";
import type { Listing } from "./listing.ts";
import type { PodAudit } from "./omission.ts";
import type { Viewer } from "./overview.ts";

/** All parts are optional: `why` works on any kind from its controller's plan alone. */
export interface Inspector<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  /** For `status`. */
  readonly viewer?: Viewer;
  readonly listing?: Listing<T>;
  /** Its controller works node by node, so no answer is possible for a user who may not list nodes. */
  readonly perNode?: true;

  /** For `why`: its controller reads what most users may not, so its plan is not run, and `facts` says it all. */
  readonly byStatus?: true;
  /** For `why`: the pods whose trouble is this object's too. By default, those that it controls. */
  podsOf?(object: T, view: View): readonly Pod[];
  /** For `why`: the objects on which its progress depends. One with no name stands for all that it owns of a kind. */
  children?(object: T): readonly (Reference | undefined)[];
  /** For `why` and `plan`, if its fields are not named as in Kubernetes' own workloads. */
  updateProgress?(object: T): UpdateProgress;
  /** For `why`: obstacles that stand in a status, and are no wait of its controller. */
  facts?(object: T, view: View): Fact[];
  /** For `why`: what lies behind one of its waits, in other objects. */
  behind?(object: T, wait: Wait, view: View): (Fact & { readonly about: Subject })[];
  /** For `why` on a pod that has no node: the part that objects of this kind have in that. */
  unschedulable?(pod: Pod, view: View): (Fact & { readonly about: Subject })[];
  /** For `why`: what gates have found. */
  gates?(object: T, view: View): GateReport[];
  /** For `why` on a pod: what objects of this kind did to it. With `hidden`, the user may not list them. */
  aboutPod?(pod: Pod, context: Context, hidden: boolean): Partial<PodFacts>;

  /** For `plan`: whose pods a change to it updates. Other kinds only hold pods back, or add to new ones. */
  readonly updates?: "its own pods" | "others' pods";
  /** For `plan`: why this edit recreates pods, where the dry run cannot show that. */
  recreates?(object: T, old: T): string[];
  /** For `plan`: why a pod that its controller deletes as surplus was not updated in place. */
  whyReplaced?(this: void, object: T, pod: Pod, context: Context): string | undefined;
  /** For `plan`: pods whose replacements it would inject containers into. */
  injectsInto?(object: T, view: View): readonly Pod[];
  /** For `plan`: the names of the Rollouts whose releases it judges. */
  judges?(object: T, view: View): string[];
  /** For `plan`: what applying it does to objects other than pods, a sentence each. */
  effects?(object: T, old: T | undefined, view: View): string[];
  readonly release?: ReleaseInspector<T>;

  /** For `check` and `plan`: what it names in its namespace, apart from a workload. The object may have any shape. */
  references?(this: void, object: unknown): WrittenReference[];

  /** For `check`: what is suspect in an object that has passed admission, given the others in the input. */
  amongInput?(object: T, input: Input): Problem[];
  /** For `check`: admission's warnings that are about other objects, and so mean nothing with no cluster. */
  readonly needsCluster?: RegExp;
  /** For `check`, which has no manager to ask: settings under which no object is faulted for what a cluster lacks. */
  readonly assumes?: { readonly gates?: string; readonly flags?: Settings["flags"] };
  /** For `doctor`: a spec that fits the schema, and that only a working webhook refuses. */
  readonly invalidSpec?: object;
  /** For `doctor`: what objects of this kind would give a pod at admission, and it does not have. */
  readonly audit?: PodAudit;
  /** For `doctor`, on a kind that an earlier version stored and did not act on. */
  readonly dormancy?: Dormancy<T>;
}

/** Each text completes a sentence about the object. The object may have any spec that OpenKruise's CRD stores. */
interface Dormancy<T extends KubeObject> {
  /** What it starts to do once the kind is served. */
  wakes(object: T, context: Context): string | undefined;
  /** What it does not do even then, until someone acts. */
  asleep?(object: T, context: Context): string | undefined;
  /** Objects of other kinds that start to have an effect then. Each text is a whole sentence. */
  others?(context: Context): string[];
}

/** The input's objects of a kind that may share a namespace with the one at hand. Of our kinds, only the valid ones. */
export type Input = <T extends KubeObject>(resource: Resource<T>) => readonly T[];

export interface UpdateProgress {
  readonly total: number;
  readonly updated: number;
  /** Its strategy leaves old pods until someone deletes them. */
  readonly onDelete: boolean;
}

/** For a kind that releases other workloads in steps. */
export interface ReleaseInspector<T extends KubeObject> {
  /** Undefined if it names no kind that can be released. */
  targetOf(policy: T): Reference | undefined;
  policyFor(this: void, workload: Subject, view: View): T | undefined;
  isHeld(workload: KubeObject): boolean;
  /** The workload without the fields that a release holds, which are no change of its owner's. */
  asWritten(workload: Subject): KubeObject;
  /** The steps ahead of a native workload, whose controller no dry run includes. */
  stepsAhead(policy: T, workload: KubeObject, context: Context): ReleaseForecast | undefined;
  /** What an edit of the policy means for a native workload that is in mid-release. */
  afterEdit(policy: T, context: Context): { readonly release?: ReleaseForecast; readonly because?: readonly string[] };
  /** The changes to Services and routes that lie ahead of a held workload of any kind, if its release makes any. */
  routingAhead(policy: T, workload: KubeObject, context: Context): RoutingForecast | undefined;
  /** The gates that would judge what lies ahead of a held workload of any kind. */
  gatesAhead(policy: T, workload: KubeObject, context: Context): GateForecast[] | undefined;
  /** What becomes of the rollback of `old`, if it has one, once the workload is as given. */
  afterRollback(workload: Subject, old: KubeObject, context: Context): RollbackForecast | undefined;
  /** The waits for gates, and the objects that a dry run writes to end them. */
  readonly judging: { isWait(wait: Wait): boolean; pass(policy: T, view: View): Subject[] };
  /** The waits that a forecast's lines on gates and on a rollback explain. */
  readonly stops: { readonly failedGate: WaitReason; readonly rolledBack: WaitReason };
  /** What others in a cluster would write once this object has changed, and a dry run has to write for them. */
  aftermath(changed: Subject): Subject[];
  /** The two waits between steps. A dry run ends the first with the merge patch that `approve` gives. */
  readonly pauses: { readonly approval: WaitReason; readonly timed: WaitReason; approve(policy: T): object };
}

export interface RouteChange {
  /** Absent in the clean-up. */
  readonly step?: number;
  /** `pods` only places the others: it is the point at which the pods have moved. */
  readonly action: "pin" | "unpin" | "create" | "delete" | "route" | "restore" | "detach" | "attach" | "pods";
  readonly message: string;
  readonly split?: object;
}

export interface RoutingForecast {
  readonly changes: readonly RouteChange[];
  /** What the release would stop at. */
  readonly obstacles: readonly string[];
}

export interface ReleaseForecast {
  readonly rollout: string;
  /** None for a rollback or a promotion, or once the steps are over. `pods` is how many are new by the end of the step. */
  readonly steps: readonly { readonly pods: number; readonly after: string }[];
  /** The step that a release under way is at, from 1. The change does not start it over. */
  readonly at?: number;
  /** How many pods are still old at the end of the last step. They follow it with no pause. */
  readonly rest?: number;
  /** Why the step under way cannot be left. */
  readonly unhealthy?: string;
  readonly rollback?: true;
  /** In a rollback that finds all the stable pods still running: how many new ones go. */
  readonly removes?: number;
  /** In a rollback by an abort: how many pods go back. The template stays. */
  readonly returning?: number;
  /** The remaining steps are skipped, but not their gates. */
  readonly promoted?: true;
  /** Why the template is kept waiting, with no step taken for it. */
  readonly held?: string;
  /** The Rollout lets go, and Kubernetes updates the `rest`. */
  readonly disabled?: true;
  /** No step advances until the Rollout is resumed. */
  readonly paused?: true;
}

export interface Fact extends Pick<Wait, "reason" | "message" | "remedy"> {
  readonly since?: string;
}

export interface PodFacts {
  readonly sidecars: readonly { readonly set: string; readonly injected: boolean; readonly why: string }[];
  readonly subset?: string;
}

/** The object's condition of this type as a fact, if it is True. */
export function conditionFact(
  object: KubeObject & { readonly status?: { readonly conditions?: readonly Condition[] } },
  type: string,
  remedy: string,
): Fact[] {
  const {
    status,
    reason = type,
    message = type,
    lastTransitionTime,
  } = findCondition(object.status?.conditions, type) ?? {};
  return status === "True" ? [{ reason: waitReason(reason, remedy), message, since: lastTransitionTime }] : [];
}
