import { entry, keyOf } from "../../kube/meta.ts";
import type { Resource } from "../../kube/resource.ts";
import type { KubeObject } from "../../kube/types.ts";

export interface Subject {
  readonly resource: Resource;
  readonly object: KubeObject;
}

/** One link in the chain from what was asked about to a root cause. */
export interface Cause {
  /** Such as `Pod shop/web-1`. */
  readonly object: string;
  readonly reason: string;
  readonly message: string;
  readonly since?: string;
  /** Only a root cause has this. */
  readonly unblock?: string;
  readonly because: readonly Cause[];
  /** How many more objects are in the same state. */
  readonly others?: number;
  /** How many more causes of this sort the object itself has. */
  readonly alike?: number;
}

export type Fact = Pick<Cause, "reason" | "message" | "since"> & { readonly remedy?: string };

const WAIT = "wait; it ends by itself";
const FIX_IMAGE = "correct the image's name, push the image, or give the pod a pull secret";
const LOGS = "read `kubectl logs --previous NAME`, then ship a fixed version or roll back";
const AGENT = "see `trimtab doctor` for the node agent, and the agent's log on that node";

const REMEDIES: Readonly<Record<string, string>> = {
  AwaitingNodeAgent: AGENT,
  ContainerFailed: LOGS,
  CrashLoopBackOff: LOGS,
  CreateContainerConfigError: "create the ConfigMap or Secret that it names",
  CreationPartitioned: "lower the partition",
  ErrImagePull: FIX_IMAGE,
  FailedUpdatePodInPlace: "change podUpdatePolicy to InPlaceIfPossible, delete the pod, or undo the edit",
  Finalizer: "have the finalizer's controller finish, or remove the finalizer",
  GracePeriod: WAIT,
  ImagePullBackOff: FIX_IMAGE,
  InvalidImageName: FIX_IMAGE,
  InvalidSpec: "correct that field",
  LimitReached:
    "wait for the window to pass, raise the limit, or reset it with the annotation policy.kruise.io/flow-control-reset",
  MinReadySeconds: WAIT,
  MissingPullSecret: "create that Secret",
  NameTaken: "delete or rename the object that has the name",
  NoFittingNode: "change the template's selector or tolerations, or add a node",
  NoManager: "see `trimtab doctor`",
  NoPods: "correct its selector or targetRef",
  NoReadyPod: "run a pod with the subset's labels",
  NoRoom: "raise maxUnavailable, lower minAvailable, or add replicas",
  NotDue: WAIT,
  NotReady: "see why its readiness probe fails, with `kubectl describe pod NAME`",
  NotUpgradablePods: "recreate those pods through their workload",
  NoWorkload: "create the workload, or correct workloadRef",
  NodeNotReady: "repair the node, or delete it so that its pods are replaced",
  OnDelete: "delete the old pods, or change the type of updateStrategy",
  Partition: "lower the partition",
  Paused: "unpause it in its spec",
  PinnedRevisionNotFound: "pin a revision that exists, or remove the pin",
  PullFailed: FIX_IMAGE,
  Restoring: WAIT,
  Pulling: `wait, or ${AGENT}`,
  ReadinessGate: "have the controller of that gate set its condition",
  Refused: "remove the obstacle that the refusal names; it is tried again by itself",
  ResizeDeferred: "free resources on the node, or delete the pod",
  ResizeInfeasible: "ask for less, or delete the pod",
  Starting: "wait, or see its events with `kubectl describe pod NAME`",
  Terminating: "wait for its grace period; if that has passed, check its node",
  Unschedulable: "add a node that fits, or change what the pod asks for",
  WaitingForHook: "have the hook's controller do that, or do it by hand",
};

export const nameOf = ({ resource, object }: Subject): string => `${resource.kind} ${keyOf(object.metadata)}`;

export function causeOf(
  subject: Subject,
  { reason, message, since, remedy }: Fact,
  because: readonly Cause[] = [],
): Cause {
  const { namespace, name } = subject.object.metadata;
  const general = entry(REMEDIES, reason)?.replace("NAME", `${name} -n ${namespace}`);
  // A remedy in a status may send its reader here, which is no help to one who has come.
  const own = remedy?.replace(/^(if that lasts, )?see `trimtab why [^`]*`(, or | and )?/, "");
  const unblock = because.length > 0 ? undefined : own || general || (remedy && WAIT);
  return { object: nameOf(subject), reason, message, since, unblock, because };
}

const signature = ({ reason, because }: Cause): string => `${reason}(${because.map(signature).join()})`;

/** The first of each sort, with the number of the others. */
export function grouped(causes: readonly Cause[]): Cause[] {
  const groups = new Map<string, { readonly first: Cause; readonly others: Set<string>; alike: number }>();
  for (const cause of causes) {
    const group = groups.get(signature(cause));
    if (!group) groups.set(signature(cause), { first: cause, others: new Set(), alike: 0 });
    else if (cause.object === group.first.object) group.alike++;
    else group.others.add(cause.object);
  }
  return [...groups.values()].map(({ first, others, alike }) => ({
    ...first,
    ...(others.size > 0 && { others: others.size }),
    ...(alike > 0 && { alike }),
  }));
}
