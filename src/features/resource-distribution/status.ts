import type { Distribution, DistributionCondition, DistributionStatus } from "#api/resource-distribution/schema";
import { DISTRIBUTIONS } from "#api/resource-distribution/schema";
import { findCondition, transition } from "#kube/conditions";
import { compareText, jsonEqual } from "#kube/json";
import { some } from "#kube/lists";
import { type Plan, type WaitReason, waitReason } from "#runtime/plan";
import { INVALID_SPEC, REFUSED } from "#workload/status/wait-reasons";
import { approveCommand } from "./approval.ts";

export const GET_FAILED = waitReason("GetResourceFailed", "create the source, or correct trimtab.io/copy-from");
export const CREATE_FAILED = waitReason("CreateResourceFailed", REFUSED.remedy);
export const UPDATE_FAILED = waitReason("UpdateResourceFailed", REFUSED.remedy);
export const DELETE_FAILED = waitReason("DeleteResourceFailed", REFUSED.remedy);
export const CONFLICT = waitReason("ConflictOccurred", "delete the other object, or exclude its namespace");
export const NO_NAMESPACE = waitReason("NamespaceNotExists", "create the namespace, or take it out of spec.targets");

/** Each is a condition that is always present, in this order. */
export const FAILURES = [GET_FAILED, CREATE_FAILED, UPDATE_FAILED, DELETE_FAILED, CONFLICT, NO_NAMESPACE];

/** A further condition, present only while no copy is maintained, for one of the reasons in `STALLS`. */
const STALLED = "Stalled";
export const GATE_OFF = waitReason("GateOff", "turn on the feature gate ResourceDistributionGate");
export const NOT_APPROVED = waitReason(
  "NotApproved",
  `read its spec and its annotations, and if you vouch for them run \`${approveCommand("NAME")}\``,
);
export const STALLS = [GATE_OFF, NOT_APPROVED, INVALID_SPEC];

const MOST_LISTED = 1000;

/** Why one namespace is not as it should be. */
export interface Setback {
  readonly reason: WaitReason;
  readonly namespace: string;
  readonly message: string;
}

export interface Outcome {
  readonly desired?: number;
  readonly succeeded?: number;
  readonly setbacks?: readonly Setback[];
  readonly stall?: { readonly reason: WaitReason; readonly message: string };
}

function failureCondition({ name: type }: WaitReason, setbacks: readonly Setback[]): DistributionCondition {
  const sorted = setbacks.toSorted((a, b) => compareText(a.namespace, b.namespace));
  const names = sorted.map(({ namespace }) => namespace);
  const [first] = sorted;
  if (!first) return { type, status: "False", reason: "Succeeded" };
  const message = `in ${names.length > 1 ? "namespaces" : "namespace"} ${some(names)}: ${first.message}`;
  return { type, status: "True", reason: type, message, failedNamespaces: names.slice(0, MOST_LISTED) };
}

/** The status, and a warning for each condition that says something new. */
export function report(distribution: Distribution, outcome: Outcome, now: number): Pick<Plan, "status" | "effects"> {
  const { desired = 0, succeeded = 0, setbacks = [], stall } = outcome;
  const old = distribution.status?.conditions;
  const conditions = [
    ...FAILURES.map((reason) =>
      failureCondition(
        reason,
        setbacks.filter((each) => each.reason === reason),
      ),
    ),
    ...(stall ? [{ type: STALLED, status: "True", reason: stall.reason.name, message: stall.message }] : []),
  ].map((condition) => transition(old, condition, now));
  const status: DistributionStatus = {
    desired: desired || undefined,
    succeeded: succeeded || undefined,
    failed: desired - succeeded || undefined,
    observedGeneration: distribution.metadata.generation,
    conditions,
  };
  const on = { resource: DISTRIBUTIONS, object: distribution };
  const effects = conditions
    .filter((each) => each.status === "True" && !jsonEqual(each, findCondition(old, each.type)))
    .map(({ reason = "", message = "" }) => ({ event: { type: "Warning" as const, reason, message }, on }));
  return { status, effects };
}
