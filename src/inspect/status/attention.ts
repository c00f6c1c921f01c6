/** Whether an object needs someone, judged from what `trimtab status` shows of it and from its conditions. */
import { GATE_CONDITION } from "#api/keys";
import { type Condition, findCondition } from "#kube/conditions";
import type { KubeObject } from "#kube/objects";
import type { Subject } from "#runtime/telemetry/events";
import type { View } from "#runtime/view";
import { podsControlledBy, referenceTo } from "#workload/owners/controllers";
import { containerStatuses, isActive, isReady, type Pod } from "#workload/pod/pod";
import type { RestReason } from "#workload/status/convergence";
import { type Overview, podTrouble } from "#workload/status/overview";
import { inspectorOf, isNative, RELEASE_KINDS } from "../catalog.ts";
import { heldBack } from "../why/status-facts.ts";
import type { Row } from "./row.ts";

/** As long as a Deployment's default progress deadline. */
const PATIENCE_MINUTES = 10;
const UNTIL_SOMEONE_ACTS: readonly (string | undefined)[] = [
  "AwaitingApproval",
  "Paused",
  "Partitioned",
  "OnDelete",
] satisfies RestReason[];

export type Judgement = Pick<Row, "attention" | "message" | "since">;
type Finding = Omit<Judgement, "attention">;

export interface Evidence {
  /** The object that the overview is of. */
  readonly subject: Subject;
  /** The one that has the pods: the same, or a Rollout's workload. */
  readonly workload: Subject;
  readonly overview: Overview;
  readonly view: View;
  readonly now: number;
}

interface Reporting extends KubeObject {
  readonly status?: { readonly observedGeneration?: number; readonly conditions?: readonly Condition[] };
}

/** None while they are about an earlier spec. */
function conditionsOf({ metadata, status }: Reporting): readonly Condition[] {
  return (status?.observedGeneration === metadata.generation && status?.conditions) || [];
}

function isHeld({ object }: Subject): boolean {
  return RELEASE_KINDS.some((kind) => kind.isHeld(object));
}

function unreadySince({ metadata, status }: Pod): string {
  return findCondition(status.conditions, "Ready")?.lastTransitionTime ?? metadata.creationTimestamp;
}

const isLongAgo = (time: string | undefined, now: number): boolean =>
  now - Date.parse(time ?? "") > PATIENCE_MINUTES * 60_000;

/** A kubelet says CrashLoopBackOff only while it waits. An update in place stops containers too. */
function hasCrashed(pod: Pod): boolean {
  const updating = findCondition(pod.status.conditions, GATE_CONDITION.inPlaceUpdate)?.status === "False";
  return !updating && containerStatuses(pod).some(({ exitCode, restartCount }) => exitCode && restartCount > 0);
}

function failedWrite({ workload: { resource, object }, view }: Evidence): Finding | undefined {
  const failure = conditionsOf(object).find(
    ({ type, status }) => status === "True" && (type === "ReplicaFailure" || type.startsWith("Failed")),
  );
  if (failure) return { message: failure.message ?? failure.type, since: failure.lastTransitionTime };
  return isNative(resource) ? inspectorOf(resource).facts?.(object, view)[0] : undefined;
}

function deadlinePassed({ subject, overview: { release, verdict } }: Evidence): Finding | undefined {
  const stall = conditionsOf(subject.object).find(
    ({ type, status }) =>
      (status === "True" && type === "Stalled") ||
      // A release pauses its Deployment for longer than any deadline.
      (status === "False" && type === "Progressing" && isNative(subject.resource) && !isHeld(subject)),
  );
  // A release's own message says what it waits for.
  const message = release ? `Stalled: ${verdict.text}` : (stall?.message ?? "Stalled.");
  return stall && { message, since: stall.lastTransitionTime };
}

function latePod(
  { workload: { resource, object }, overview, view, now }: Evidence,
  unready: readonly Pod[],
): Finding | undefined {
  const tooLong = `for over ${PATIENCE_MINUTES} minutes.`;
  const late = unready.find((pod) => isLongAgo(unreadySince(pod), now));
  if (late) return { message: `Pod ${late.metadata.name} has not been ready ${tooLong}`, since: unreadySince(late) };
  if (overview.verdict.health === "good" || !resource.namespaced) return undefined;
  const { name, deletionTimestamp: since } =
    podsControlledBy(view, object.metadata.namespace, referenceTo(resource, object.metadata)).find(({ metadata }) =>
      isLongAgo(metadata.deletionTimestamp, now),
    )?.metadata ?? {};
  return since ? { message: `Pod ${name} has been terminating ${tooLong}`, since } : undefined;
}

function stuck(evidence: Evidence): Finding | undefined {
  const { verdict, pods, release } = evidence.overview;
  const unready = pods.filter(({ pod }) => isActive(pod) && !isReady(pod));
  const sick = unready.find(({ health }) => health === "bad")?.pod;
  const failure = failedWrite(evidence) ?? deadlinePassed(evidence);
  const trouble = verdict.health === "bad" ? verdict : podTrouble(pods);
  if (trouble) return { message: trouble.text, since: sick ? unreadySince(sick) : failure?.since };
  const crashed = unready.find(({ pod }) => hasCrashed(pod))?.pod;
  if (crashed) return { message: `Pod ${crashed.metadata.name} keeps crashing.`, since: unreadySince(crashed) };
  if (failure) return failure;
  if (release?.undecided) return { message: verdict.text };
  return latePod(
    evidence,
    unready.map(({ pod }) => pod),
  );
}

function waiting({ subject, overview: { verdict, pods, release } }: Evidence): Finding | undefined {
  const ready = findCondition(conditionsOf(subject.object), "Ready");
  const rests = ready?.status === "True" && UNTIL_SOMEONE_ACTS.includes(ready.reason);
  // The condition's time does not move when something that was at rest is paused.
  const since = ready?.reason === "Paused" ? undefined : ready?.lastTransitionTime;
  // A Rollout's conditions may still be about the template before the present one.
  if (release) return rests && release.step !== undefined ? { message: verdict.text, since } : undefined;
  if (rests && pods.some(({ pod, updated }) => !updated && isActive(pod)))
    return { message: `${ready.message}.`, since };
  return isNative(subject.resource) && !isHeld(subject) && verdict.health !== "good" ? heldBack(subject)[0] : undefined;
}

export function judge(evidence: Evidence): Judgement {
  const trouble = stuck(evidence);
  const wait = trouble ? undefined : waiting(evidence);
  const { health, text } = evidence.overview.verdict;
  const { message, since } = trouble ?? wait ?? { message: text };
  const attention = trouble ? "stuck" : wait ? "waiting" : health === "good" ? "healthy" : "rolling";
  // A field's path keeps its spelling.
  return { attention, message: message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()), since };
}
