/** The commands go by the status and the namespaces, so they read no Secret and need no right to. */
import { read } from "#api/metadata/reader";
import { COPY_FROM } from "#api/resource-distribution/keys";
import { distributionKind } from "#api/resource-distribution/kind";
import { DISTRIBUTIONS, type Distribution } from "#api/resource-distribution/schema";
import { templateOf } from "#api/resource-distribution/template";
import { distributionProblems } from "#api/resource-distribution/validate";
import { jsonEqual } from "#kube/json";
import { some } from "#kube/lists";
import { keyOf } from "#kube/objects";
import type { Context } from "#runtime/context";
import { waitReason } from "#runtime/plan";
import type { View } from "#runtime/view";
import { namespaceSource } from "#workload/sources";
import type { Fact, Inspector } from "#workload/status/inspector";
import { bad, busy, good, type Summary, UNSEEN, viewerOf } from "#workload/status/overview";
import { NO_COPY_YET } from "./admission.ts";
import { approvalOn, approveCommand, needsApproval } from "./approval.ts";
import { distributionSource } from "./sources.ts";
import { FAILURES, NOT_APPROVED, STALLS } from "./status.ts";
import { dropped, reachOf, SYSTEM_NAMESPACES, selected } from "./targets.ts";

const COPYING = waitReason("Copying", "wait a moment; if it stays, see `trimtab doctor`");

const isValid = (distribution: Distribution): boolean => distributionProblems(distribution).length === 0;
const isSeen = ({ metadata, status }: Distribution): boolean => status?.observedGeneration === metadata.generation;

/** A reason that is not ours is left out: OpenKruise puts the text of an error there, which may quote a Secret. */
function failuresOf({ status }: Distribution): Fact[] {
  return (status?.conditions ?? []).flatMap((condition) => {
    const reason = [...FAILURES, ...STALLS].find(({ name }) => name === condition.type || name === condition.reason);
    const { message = `in ${some(condition.failedNamespaces ?? [])}`, lastTransitionTime: since } = condition;
    return reason && condition.status === "True" ? [{ reason, message, since }] : [];
  });
}

function facts(distribution: Distribution): Fact[] {
  if (!isSeen(distribution)) return [{ reason: COPYING, message: "the controller has not seen its latest change" }];
  const failures = failuresOf(distribution);
  const { failed = 0, desired } = distribution.status ?? {};
  if (failures.length > 0 || failed === 0) return failures;
  return [{ reason: COPYING, message: `${failed} of ${desired} targets have yet to get a current copy` }];
}

function verdictOf(distribution: Distribution): Summary {
  if (!isSeen(distribution)) return UNSEEN;
  const failures = failuresOf(distribution).map(({ reason, message }) => `${reason.name}: ${message}.`);
  if (failures.length > 0) return bad(failures.join(" "));
  const { desired, failed } = distribution.status ?? {};
  if (failed) return busy("Copying.");
  return good(desired ? "Every target has a current copy." : "It has no target.");
}

function subjectOf(distribution: Distribution): string[] {
  const { kind, metadata } = templateOf(distribution);
  const source = read(COPY_FROM, distribution.metadata);
  return [`${kind} ${metadata.name}`, ...(source ? [`from ${keyOf(source)}`] : [])];
}

const viewer = viewerOf(distributionKind, distributionSource, (distribution) => ({
  facts: isValid(distribution) ? subjectOf(distribution) : [],
  progress: {
    done: distribution.status?.succeeded ?? 0,
    total: distribution.status?.desired ?? 0,
    label: "namespaces have a current copy",
  },
  verdict: verdictOf(distribution),
  revisions: [],
  pods: [],
}));

function effects(next: Distribution, stored: Distribution | undefined, view: View): string[] {
  const staysUnapproved =
    stored &&
    needsApproval(next) &&
    failuresOf(stored).some(({ reason }) => reason === NOT_APPROVED) &&
    approvalOn(next) === approvalOn(stored);
  if (!isValid(next) || staysUnapproved) return [];
  const old = stored && isValid(stored) ? stored : undefined;
  const namespaces = view.all(namespaceSource);
  const before = new Set(old && reachOf(old, namespaces).targets);
  const { targets } = reachOf(next, namespaces);
  const copied = ({ metadata, spec }: Distribution): unknown => [spec.resource, read(COPY_FROM, metadata)];
  const isRewritten = old && !jsonEqual(copied(old), copied(next));
  const [object] = subjectOf(next);
  const line = (verb: string, names: readonly string[]): string[] =>
    names.length > 0 ? [`${verb} ${object} in ${some(names)}`] : [];
  const [staying, joining] = [true, false].map((was) => targets.filter((name) => before.has(name) === was));
  return [
    ...line("Creates", joining ?? []),
    ...line("Updates", (isRewritten && staying) || []),
    ...line("Deletes", old ? dropped(next, old, namespaces) : []),
  ];
}

/** What OpenKruise would do for it, and Trimtab does not. */
function unserved(distribution: Distribution, { view }: Context): string | undefined {
  const [problem] = distributionProblems(distribution);
  if (problem) return `is not maintained, because of ${problem.field}`;
  if (needsApproval(distribution) && approvalOn(distribution) === undefined)
    return `copies nothing from its source until someone runs \`${approveCommand("NAME")}\``;
  // Admission has told the author of one that it has seen.
  const asked = approvalOn(distribution) ? [] : selected(distribution.spec.targets, view.all(namespaceSource));
  const spared = SYSTEM_NAMESPACES.filter((name) => asked.includes(name));
  return spared.length > 0 ? `makes and updates copies, but none in ${spared.join(" or ")}` : undefined;
}

export const distributionInspector: Inspector<Distribution> = {
  resource: DISTRIBUTIONS,
  viewer,
  byStatus: true,
  facts,
  effects,
  dormancy: {
    asleep: unserved,
    wakes: (_, { gates }) =>
      `creates, overwrites and deletes copies to match its spec${gates.ResourceDistributionGate ? "" : ", once the gate ResourceDistributionGate is on"}`,
  },
  needsCluster: new RegExp(`${NO_COPY_YET}$`),
};
