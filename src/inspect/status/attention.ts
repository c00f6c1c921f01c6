/** Whether an object needs someone, judged from what `trimtab status` shows of it and from its conditions. */
import { type Condition, findCondition } from "#kube/conditions";
import type { KubeObject } from "#kube/objects";
import type { Subject } from "#runtime/telemetry/events";
import { isActive, isReady, type Pod } from "#workload/pod/pod";
import type { RestReason } from "#workload/status/convergence";
import { type Overview, podTrouble } from "#workload/status/overview";
import { isNative, RELEASE_KINDS } from "../catalog.ts";
import { heldBack } from "../why/status-facts.ts";
import type { Row } from "./row.ts";

/** As long as a Deployment's default progress deadline. */
const LONGEST_UNREADY_MINUTES = 10;
const UNTIL_SOMEONE_ACTS: readonly (string | undefined)[] = [
  "AwaitingApproval",
  "Paused",
  "Partitioned",
  "OnDelete",
] satisfies RestReason[];

export type Judgement = Pick<Row, "attention" | "message" | "since">;

interface Reporting extends KubeObject {
  readonly spec?: { readonly paused?: boolean };
  readonly status?: { readonly observedGeneration?: number; readonly conditions?: readonly Condition[] };
}

/** None while they are about an earlier spec. */
function conditionsOf({ metadata, status }: Reporting): readonly Condition[] {
  return (status?.observedGeneration === metadata.generation && status?.conditions) || [];
}

function unreadySince({ metadata, status }: Pod): string {
  return findCondition(status.conditions, "Ready")?.lastTransitionTime ?? metadata.creationTimestamp;
}

function stuck(
  { resource, object }: Subject,
  { verdict, pods }: Overview,
  now: number,
): Omit<Judgement, "attention"> | undefined {
  const failure = conditionsOf(object).find(
    ({ type, status }) =>
      (status === "True" && (type === "Stalled" || type === "ReplicaFailure")) ||
      // A release pauses its Deployment for longer than any deadline.
      (status === "False" && type === "Progressing" && isNative(resource) && !isHeld(object)),
  );
  const unready = pods.filter(({ pod }) => isActive(pod) && !isReady(pod));
  const sick = unready.find(({ health }) => health === "bad");
  const since = (sick && unreadySince(sick.pod)) ?? failure?.lastTransitionTime;
  const trouble = verdict.health === "bad" ? verdict : podTrouble(pods);
  if (trouble) return { message: trouble.text, since };
  if (failure) return { message: failure.message ?? failure.type, since };
  const late = unready.find(({ pod }) => now - Date.parse(unreadySince(pod)) > LONGEST_UNREADY_MINUTES * 60_000)?.pod;
  const message = `Pod ${late?.metadata.name} has not been ready for over ${LONGEST_UNREADY_MINUTES} minutes.`;
  return late && { message, since: unreadySince(late) };
}

function isHeld(object: KubeObject): boolean {
  return RELEASE_KINDS.some((kind) => kind.isHeld(object));
}

function waiting(
  subject: Subject<Reporting>,
  { verdict, pods, release }: Overview,
): Omit<Judgement, "attention"> | undefined {
  const { resource, object } = subject;
  const ready = findCondition(conditionsOf(object), "Ready");
  const hasOld = pods.some(({ pod, updated }) => !updated && isActive(pod));
  const rests = ready?.status === "True" && UNTIL_SOMEONE_ACTS.includes(ready.reason);
  const since = ready?.lastTransitionTime;
  // A Rollout's conditions may still be about the template before the present one.
  if (release) return rests && release.step !== undefined ? { message: verdict.text, since } : undefined;
  if (rests && hasOld) return { message: verdict.text, since };
  if (!isNative(resource) || isHeld(object) || !hasOld) return undefined;
  const message = object.spec?.paused ? "the update is paused" : heldBack(subject as Subject)[0]?.message;
  return message === undefined ? undefined : { message };
}

export function judge(subject: Subject, overview: Overview, now: number): Judgement {
  const trouble = stuck(subject, overview, now);
  const wait = trouble ? undefined : waiting(subject, overview);
  const { health, text } = overview.verdict;
  const { message, since } = trouble ?? wait ?? { message: text };
  const attention = trouble ? "stuck" : wait ? "waiting" : health === "good" ? "healthy" : "rolling";
  return { attention, message: message.charAt(0).toUpperCase() + message.slice(1), since };
}
