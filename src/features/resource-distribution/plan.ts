import { read } from "#api/metadata/reader";
import { COPY_FROM, DISTRIBUTED_LABEL } from "#api/resource-distribution/keys";
import type { Distribution } from "#api/resource-distribution/schema";
import { distributionProblems } from "#api/resource-distribution/validate";
import { safeMessageOf } from "#kube/client/secret-errors";
import { findCondition } from "#kube/conditions";
import { ApiError } from "#kube/errors";
import { isTerminating } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { type Action, type ActionType, act, create, patch, removeUnchanged } from "#runtime/actions";
import type { Plan, PlanContext, WaitReason } from "#runtime/plan";
import type { View } from "#runtime/view";
import { namespaceSource } from "#workload/sources";
import { INVALID_SPEC } from "#workload/status/wait-reasons";
import { isApproved, keyAddress, needsApproval, readKey } from "./approval.ts";
import { lookUpContent } from "./content.ts";
import {
  asServerWants,
  type DesiredCopy,
  desiredCopy,
  draftOf,
  dryCreate,
  needsReplacing,
  patchFor,
} from "./copies.ts";
import { type Snapshot, snapshotOf } from "./snapshot.ts";
import { type Copy, distributionSource } from "./sources.ts";
import {
  CONFLICT,
  CREATE_FAILED,
  DELETE_FAILED,
  GATE_OFF,
  GET_FAILED,
  NO_NAMESPACE,
  NOT_APPROVED,
  report,
  type Setback,
  UPDATE_FAILED,
} from "./status.ts";

const CREATE_COPY: ActionType = { what: "create the copy in namespace" };
const LABEL_COPY: ActionType = { what: "label the copy in namespace" };
const RELEASE_COPY: ActionType = { what: "release the copy in namespace" };
const UPDATE_COPY: ActionType = { what: "update the copy in namespace" };
const REPLACE_COPY: ActionType = { what: "replace the copy in namespace" };
const DELETE_COPY: ActionType = { what: "delete the copy in namespace" };

/** Others' objects and policies are not watched, so what they hold up is looked at again after this long. */
const LOOK_AGAIN = 30_000;

interface Progress {
  readonly actions: readonly Action[];
  readonly setbacks: readonly Setback[];
  /** How many targets have a current copy. */
  readonly succeeded: number;
}

function adoptions({ resource, unlabelled }: Snapshot): Action[] {
  const change = { metadata: { labels: { [DISTRIBUTED_LABEL]: "true" } } };
  return [...unlabelled].map(([namespace, copy]) =>
    act(LABEL_COPY, namespace, "only labelled copies are watched", patch(resource, copy, change)),
  );
}

/** A copy that has become the source is the only holder of the data, so it must not go with the distribution. */
function releases(distribution: Distribution, { resource, name, copies }: Snapshot): Action[] {
  const source = read(COPY_FROM, distribution.metadata);
  const copy = source?.name === name ? copies.get(source.namespace) : undefined;
  if (!source || !copy) return [];
  const ownerReferences = copy.metadata.ownerReferences?.filter(({ uid }) => uid !== distribution.metadata.uid);
  const metadata = { ownerReferences, labels: { [DISTRIBUTED_LABEL]: null } };
  return [act(RELEASE_COPY, source.namespace, "it is the source", patch(resource, copy, { metadata }))];
}

function deletions({ resource, copies, kept, active }: Snapshot, view: View): Action[] {
  const strays = [...copies].filter(([at, copy]) => !kept.has(at) && active.has(at) && !isTerminating(copy));
  // Someone may have changed a selector and the namespaces' labels together, and either watch can be the later one.
  if (strays.length > 0) for (const source of [namespaceSource, distributionSource]) view.relist(source);
  return strays.map(([namespace, copy]) =>
    act(DELETE_COPY, namespace, "it is not a target", removeUnchanged(resource, copy)),
  );
}

/** What keeps a target from having a copy, whatever we write. */
function obstacleIn(namespace: string, { resource, name, active, copies, foreign }: Snapshot): Setback | undefined {
  const [copy, object] = [copies.get(namespace), `${resource.kind} ${name}`];
  if (!active.has(namespace))
    return { reason: NO_NAMESPACE, namespace, message: "the namespace is missing or terminating" };
  if (foreign.has(namespace))
    return { reason: CONFLICT, namespace, message: `${object} exists, and is not this distribution's copy` };
  if (copy && isTerminating(copy))
    return { reason: CREATE_FAILED, namespace, message: `${object} is being deleted, and a finalizer holds it` };
  return undefined;
}

/** A copy is deleted only if the server would take its replacement. */
function replacements(desired: DesiredCopy, copies: readonly Copy[], view: View): Omit<Progress, "succeeded"> {
  const { resource } = desired;
  const pairs = copies.map((copy) => ({ copy, draft: draftOf(desired, copy.metadata.namespace ?? "", copy) }));
  const replies = view.ask(pairs.map(({ draft }) => dryCreate(resource, draft)));
  const [actions, setbacks]: [Action[], Setback[]] = [[], []];
  for (const [i, { copy, draft }] of pairs.entries()) {
    const [{ code = 500, body } = {}, namespace = ""] = [replies[i], copy.metadata.namespace];
    const error = new ApiError(code, body);
    if (code < 300 || error.status.reason === "AlreadyExists") {
      const writes = [removeUnchanged(resource, copy), create(resource, draft)];
      actions.push(act(REPLACE_COPY, namespace, "it cannot be changed in place", ...writes));
    } else {
      const message = `the old copy stays, as its replacement would be refused: ${safeMessageOf(resource, error)}`;
      setbacks.push({ reason: UPDATE_FAILED, namespace, message });
    }
  }
  return { actions, setbacks };
}

/** For the targets that have no obstacle. */
function syncCopies(desired: DesiredCopy, targets: readonly string[], snapshot: Snapshot, view: View): Progress {
  const { resource, copies, unlabelled } = snapshot;
  const present = targets.flatMap((namespace) => copies.get(namespace) ?? []);
  const differing = present.filter((copy) => patchFor(desired, copy) ?? needsReplacing(desired, copy));
  const settled = asServerWants(desired, differing, view);
  const outdated = differing.filter((copy) => !settled.has(copy));
  const replacing = replacements(
    desired,
    outdated.filter((copy) => needsReplacing(desired, copy)),
    view,
  );
  const creations = targets
    .filter((namespace) => !copies.has(namespace) && !unlabelled.has(namespace))
    .map((namespace) => act(CREATE_COPY, namespace, "it has none", create(resource, draftOf(desired, namespace))));
  const updates = outdated.flatMap((copy) => {
    const change = !needsReplacing(desired, copy) && patchFor(desired, copy);
    return change ? act(UPDATE_COPY, copy.metadata.namespace ?? "", "it differs", patch(resource, copy, change)) : [];
  });
  return {
    actions: [...creations, ...updates, ...replacing.actions],
    setbacks: replacing.setbacks,
    succeeded: present.length - outdated.length,
  };
}

function failureReason({ type }: Pick<Action, "type">): WaitReason {
  if (type === CREATE_COPY) return CREATE_FAILED;
  return type === DELETE_COPY ? DELETE_FAILED : UPDATE_FAILED;
}

/** The actions that are due and failed last time. */
function failing(actions: readonly Action[], { failures = [] }: PlanContext): Setback[] {
  const messages = new Map(failures.map(({ subject, message }) => [subject, message]));
  return actions.flatMap((action) => {
    const message = messages.get(action.subject);
    return message === undefined ? [] : [{ reason: failureReason(action), namespace: action.subject, message }];
  });
}

/** A new leader has not tried yet, so it must not report a failure as over. */
function awaitsRetry({ status }: Distribution, actions: readonly Action[], { failures }: PlanContext): boolean {
  const hadFailed = (action: Action): boolean | undefined =>
    findCondition(status?.conditions, failureReason(action).name)?.failedNamespaces?.includes(action.subject);
  return failures === undefined && actions.some(hadFailed);
}

function planCopies(distribution: Distribution, key: string, context: PlanContext): Plan {
  const { view, now } = context;
  const snapshot = snapshotOf(distribution, context);
  const { resource, targets } = snapshot;
  const obstacles = targets.flatMap((namespace) => obstacleIn(namespace, snapshot) ?? []);
  const open = targets.filter((namespace) => !obstacleIn(namespace, snapshot));
  const { content, obstacle } = lookUpContent(distribution, view);
  const message = `${obstacle}; the copies stay as they are`;
  const progress: Progress = content
    ? syncCopies(desiredCopy(distribution, content, key), open, snapshot, view)
    : { actions: [], succeeded: 0, setbacks: open.map((namespace) => ({ reason: GET_FAILED, namespace, message })) };
  const actions = [
    ...adoptions(snapshot),
    ...releases(distribution, snapshot),
    ...progress.actions,
    ...deletions(snapshot, view),
  ];
  const failed = failing(actions, context);
  const setbacks = [...obstacles, ...progress.setbacks, ...failed];
  const outcome = { desired: targets.length, succeeded: progress.succeeded, setbacks };
  const last = new Set(failed.map(({ namespace }) => namespace));
  const isHeldUp = setbacks.some(({ reason }) => reason === CONFLICT || reason === UPDATE_FAILED);
  const source = read(COPY_FROM, distribution.metadata);
  return {
    ...(!awaitsRetry(distribution, actions, context) && report(distribution, outcome, now)),
    // A pass has limited time, which writes that fail slowly must not use up.
    actions: actions.toSorted((a, b) => Number(last.has(a.subject)) - Number(last.has(b.subject))),
    follows: source && [{ resource, ...source }],
    wakeAt: isHeldUp || snapshot.unsettled ? now + LOOK_AGAIN : undefined,
  };
}

/** It labels the copies that it has. It reads no source, and its status says nothing about others' objects. */
function planUnapproved(distribution: Distribution, context: PlanContext): Plan {
  const snapshot = snapshotOf(distribution, context);
  const message = "nobody's rights were checked for it, so no copy is created, changed or deleted until it is approved";
  const outcome = { desired: snapshot.targets.length, stall: { reason: NOT_APPROVED, message } };
  return {
    ...report(distribution, outcome, context.now),
    actions: [...adoptions(snapshot), ...releases(distribution, snapshot)],
    follows: [keyAddress(context)],
  };
}

export function planDistribution(distribution: Distribution, context: PlanContext): Plan {
  // The garbage collector takes the copies, or orphans them.
  if (isTerminating(distribution)) return {};
  const stalled = (reason: WaitReason, message: string): Plan => {
    const { desired, succeeded } = distribution.status ?? {};
    return report(distribution, { desired, succeeded, stall: { reason, message } }, context.now);
  };
  if (!context.gates.ResourceDistributionGate)
    return stalled(GATE_OFF, "the ResourceDistributionGate gate is off, so the copies stay as they are");
  const [problem] = distributionProblems(distribution);
  if (problem) return stalled(INVALID_SPEC, describeProblem(problem));
  const key = readKey(context);
  if (!key) return { follows: [keyAddress(context)] };
  return !needsApproval(distribution) || isApproved(distribution, key)
    ? planCopies(distribution, key, context)
    : planUnapproved(distribution, context);
}
