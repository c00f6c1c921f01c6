import { keyOf } from "#kube/objects";
import type { Subject } from "#runtime/telemetry/events";
import type { Fact } from "#workload/status/inspector";
import { ENDS_BY_ITSELF } from "#workload/status/wait-reasons";

/** One link in the chain from what was asked about to a root cause. */
export interface Cause {
  /** Such as `Pod shop/web-1`. */
  readonly object: string;
  readonly reason: string;
  readonly message: string;
  readonly since?: string;
  /** Only a root cause has this. */
  readonly unblock?: string;
  /** A root cause that, in a sound update, ends with nobody's help. */
  readonly passing?: true;
  readonly because: readonly Cause[];
  /** How many more objects are in the same state. */
  readonly others?: number;
  /** How many more causes of this sort the object itself has. */
  readonly alike?: number;
}

export const nameOf = ({ resource, object }: Subject): string => `${resource.kind} ${keyOf(object.metadata)}`;

export function causeOf(
  subject: Subject,
  { reason, message, since, remedy }: Fact,
  because: readonly Cause[] = [],
): Cause {
  const { namespace, name } = subject.object.metadata;
  const advice = remedy ?? reason.remedy.replace("NAME", namespace ? `${name} -n ${namespace}` : name);
  const unblock = because.length > 0 ? undefined : advice;
  const passing =
    (because.length === 0 && (reason.passing ?? reason.symptom ?? advice === ENDS_BY_ITSELF)) || undefined;
  return { object: nameOf(subject), reason: reason.name, message, since, unblock, passing, because };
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
