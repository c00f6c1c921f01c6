/** Tries a change to a pod's containers as a dry run, before the action that would make it. */
import { BUDGETS } from "#api/budget/schema";
import type { ApiRequest, ApiResponse } from "#kube/client/transport";
import { ApiError } from "#kube/errors";
import { PATCH_TYPES } from "#kube/patch";
import { PODS, pathOf } from "#kube/resource";
import { type Action, type ActionType, act } from "#runtime/actions";
import { type MergedPart, mergeAll, type PlanContext, type PlanPart, waitReason } from "#runtime/plan";
import { type Pod, patchPod } from "../pod/pod.ts";
import { containersPatch } from "./batch.ts";
import { type ContainerChanges, forgetRefusal, readRefusal, recordRefusal } from "./refusal.ts";

const RECORD_REFUSAL: ActionType = { what: "record the refused update of pod", failed: "FailedUpdatePodInPlace" };
const FORGET_REFUSAL: ActionType = { what: "clear the refused update of pod", failed: "FailedUpdatePodInPlace" };
const UPDATE_UNCHECKED = waitReason(
  "UpdateUnchecked",
  "remove the obstacle that it names; it is tried again by itself",
);

/** The dry runs of one pass go out together. The next pass has the rest. */
const MOST_DRY_RUNS = 64;
const RETRY = { first: 1000, longest: 60_000 };

interface Trial {
  readonly pod: Pod;
  /** The hash of the revision that asks for the changes. */
  readonly revision: string;
  readonly changes: ContainerChanges;
}

export interface TriedAction extends Action {
  /** Set it if the action changes the pod's containers, or sets the pod on the way there. */
  readonly trial?: Trial;
}

/** A resize and an image take different requests, and the resize goes first. */
function triedPart({ images, resources }: ContainerChanges): ContainerChanges {
  return resources ? { resources } : { images };
}

function requestFor({ pod, changes }: Trial, { server }: PlanContext): ApiRequest {
  return {
    method: "PATCH",
    path: pathOf(PODS, pod.metadata, changes.resources && server.podResize ? "resize" : undefined),
    query: { dryRun: "All" },
    body: containersPatch(pod, triedPart(changes)),
    contentType: PATCH_TYPES.strategic,
  };
}

/** `unasked`: the answer is about the pod's absence or the asker's rights. `busy`: it may differ in a moment. */
function meaningOf({ code, status, message }: ApiError): "passed" | "unasked" | "budget" | "busy" | "refused" {
  if (code < 300) return "passed";
  if (code === 404 || code === 409 || / is forbidden: User /.test(message)) return "unasked";
  if (status.details?.kind === BUDGETS.kind) return "budget";
  return code >= 500 || [401, 408, 429].includes(code) ? "busy" : "refused";
}

function judged(action: Action, trial: Trial, { code, body }: ApiResponse, context: PlanContext): PlanPart {
  const { type, subject } = action;
  const { now } = context;
  const { pod, revision, changes } = trial;
  const answer = new ApiError(code, code < 300 ? {} : body);
  const meaning = meaningOf(answer);
  const record = (message: string, tries: number, final = false): PlanPart => {
    const write = patchPod(pod, recordRefusal({ revision, message, tries, ...triedPart(changes) }, final, now), "uid");
    return { actions: [act(RECORD_REFUSAL, subject, "the server refused it", write)] };
  };
  const earlier = type === FORGET_REFUSAL && readRefusal(pod);
  if (earlier && meaning !== "passed")
    return record(meaning === "refused" ? answer.message : earlier.message, earlier.tries + 1);
  if (meaning === "refused") return record(answer.message, 1);
  // An action that has a reservation is judged by the budget when that is stored.
  if (meaning === "busy" || (meaning === "budget" && !action.reservations?.length)) {
    const waited = now - (context.waitingSince?.get(UPDATE_UNCHECKED) ?? now);
    const message = `the dry run of the update of pod ${subject} failed: ${answer.message.split("\n")[0]}`;
    return {
      waits: [{ reason: UPDATE_UNCHECKED, subject, message, event: "Warning" }],
      wakeAt: now + Math.min(Math.max(waited, RETRY.first), RETRY.longest),
    };
  }
  // A webhook may pass every dry run and refuse the real resize. Only a new template or a new pod gets past that.
  const failure = context.failures?.find((each) => each.refused && each.type === type && each.subject === subject);
  const resizes = changes.resources && action.writes.some((write) => write.verb === "patch" && "spec" in write.patch);
  return failure && resizes && meaning !== "budget" ? record(failure.message, 1, true) : { actions: [action] };
}

/**
 * Keeps the changes that the server would take. For any other, the refusal is recorded, and the next pass acts on that.
 * Every resize is tried. An image is tried only once a write to its pod has been refused, which saves a request for each pod.
 */
export function afterDryRuns(part: PlanPart<TriedAction>, context: PlanContext): MergedPart {
  const refused = new Set(context.failures?.flatMap((failure) => (failure.refused ? [failure.subject] : [])));
  const untried: Action[] = [];
  const tried: { readonly action: Action; readonly trial: Trial }[] = [];
  for (const { trial, ...action } of part.actions ?? []) {
    const suspect = trial?.changes.images && (refused.has(action.subject) || action.type === FORGET_REFUSAL);
    if (!trial || !(trial.changes.resources || suspect)) untried.push(action);
    else if (tried.length < MOST_DRY_RUNS) tried.push({ action, trial });
  }
  const answers = tried.length > 0 ? context.view.ask(tried.map(({ trial }) => requestFor(trial, context))) : [];
  return mergeAll([
    { ...part, actions: untried },
    ...tried.map(({ action, trial }, i) => answers[i] && judged(action, trial, answers[i], context)),
  ]);
}

/** Clears a refusal that is for none of the `wanted` revisions, or whose dry run passes when it is due again. */
export function reviewRefusal(pod: Pod, wanted: readonly string[], now: number): PlanPart<TriedAction> {
  const [refusal, forget] = [readRefusal(pod), forgetRefusal(pod)];
  if (!refusal || !forget) return {};
  const { revision, retryAt } = refusal;
  const clear = (reason: string): Action =>
    act(FORGET_REFUSAL, pod.metadata.name, reason, patchPod(pod, forget, "uid"));
  if (!wanted.includes(revision)) return { actions: [clear("that change is no longer wanted")] };
  if (retryAt === undefined || now < retryAt) return { wakeAt: retryAt };
  return { actions: [{ ...clear("the server would take it now"), trial: { pod, revision, changes: refusal } }] };
}
