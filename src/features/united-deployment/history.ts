/** The revisions of a UnitedDeployment. Their names are pod labels, so finding the wrong one restarts every pod. */
import { ANNOTATION, LABEL } from "../../api/keys.ts";
import { withClaimDefaults } from "../../api/template-defaults.ts";
import { withNestedStrategy } from "../../api/united-deployment/convert.ts";
import { UNITED_DEPLOYMENTS } from "../../api/united-deployment/kind.ts";
import type { UnitedDeployment, WorkloadTemplate } from "../../api/united-deployment/schema.ts";
import { DEFAULT_HISTORY_LIMIT } from "../../api/workload.ts";
import { digest } from "../../kube/hash.ts";
import { compact, isList, isObject, type JsonObject } from "../../kube/json.ts";
import { controllerOf, controllerReference } from "../../kube/meta.ts";
import { REVISIONS } from "../../kube/resource.ts";
import type { ControllerRevision } from "../../kube/types.ts";
import { type Action, create, patch, type Write } from "../../runtime/plan.ts";
import type { View } from "../../runtime/view.ts";
import { adoptRevisions } from "../../workload/ownership.ts";
import { deleteRevision, hashRevision, RECORD_REVISION, revisionsNear } from "../../workload/revisions.ts";
import { revisionSource } from "../../workload/sources.ts";
import { meaningOf, withoutUnset } from "../../workload/template-form.ts";
import { type Blueprint, blueprintOf } from "./flavours.ts";

export interface History {
  /** Of the present template's revision. */
  readonly name: string;
  /** False until its object exists, and no workload may be labelled with it before then. */
  readonly recorded: boolean;
  readonly collisionCount: number;
  /** Oldest first. */
  readonly stored: readonly ControllerRevision[];
  readonly actions: readonly Action[];
}

/** Typed encoders add empty blocks and drop `false`. Only `unorderedUpdate` means something by being there. */
function pruned(value: unknown, key = ""): unknown {
  if (isList(value)) return value.map((item) => pruned(item));
  if (!isObject(value)) return value === false ? undefined : value;
  const kept = compact(Object.fromEntries(Object.entries(value).map(([name, item]) => [name, pruned(item, name)])));
  return kept ?? (key === "unorderedUpdate" ? {} : undefined);
}

/** By field, what a workload's spec means, however it is written. */
export function specMeaning({
  spec: { template, volumeClaimTemplates: claims, ...rest },
}: WorkloadTemplate): JsonObject {
  const others = pruned(withoutUnset({ ...rest, volumeClaimTemplates: claims && withClaimDefaults(claims) }, "spec"));
  return { ...(others as JsonObject), template: template && meaningOf(template).text };
}

function identityOf({ flavour, template }: Blueprint): string {
  return digest([flavour.key, pruned(withoutUnset(template.metadata, "metadata")), specMeaning(template)]);
}

/** Undefined for a revision of some other kind's. */
export function readBlueprint({ data }: ControllerRevision): Blueprint | undefined {
  const templates = isObject(data) && isObject(data.spec) ? data.spec.template : undefined;
  const blueprint = isObject(templates) ? blueprintOf(withNestedStrategy(templates)) : undefined;
  return isObject(blueprint?.template.spec) ? blueprint : undefined;
}

/** Cached objects never change, and a busy UnitedDeployment is planned often. */
const identities = new WeakMap<ControllerRevision, string | undefined>();

function standsFor(revision: ControllerRevision, identity: string): boolean {
  if (!identities.has(revision)) {
    const blueprint = readBlueprint(revision);
    identities.set(revision, blueprint && identityOf(blueprint));
  }
  return [identities.get(revision), revision.metadata.annotations?.[ANNOTATION.templateAlias]].includes(identity);
}

/** Its own, whatever their labels, and those that an earlier UnitedDeployment of its name left behind. */
export function revisionsOf(view: View, united: UnitedDeployment): ControllerRevision[] {
  const isLeftOver = (revision: ControllerRevision): boolean =>
    revision.metadata.name.replace(/-[^-]*$/, "") === united.metadata.name && readBlueprint(revision) !== undefined;
  return revisionsNear(view, united).filter((revision) => controllerOf(revision) || isLeftOver(revision));
}

function recording(subject: string, reason: string, write: Write): Action {
  return { what: RECORD_REVISION, subject, reason, writes: [write], events: { failed: "FailedRevisionProvision" } };
}

function newRevision(
  view: View,
  united: UnitedDeployment,
  blueprint: Blueprint,
  number: number,
): Omit<History, "stored"> {
  const { metadata, spec, status } = united;
  const { namespace } = metadata;
  // The right one may have just been orphaned.
  view.relist(revisionSource, namespace);
  const data = { spec: { template: { ...spec.template, $patch: "replace" } } };
  for (let collisionCount = status?.collisionCount ?? 0; ; collisionCount++) {
    const hash = hashRevision(data, collisionCount);
    const name = `${metadata.name}-${hash}`;
    if (view.get(revisionSource, { namespace, name })) continue;
    const labels = { ...blueprint.template.metadata?.labels, [LABEL.revisionHash]: hash };
    const ownerReferences = [controllerReference(UNITED_DEPLOYMENTS, united)];
    const write = create(REVISIONS, { metadata: { name, namespace, labels, ownerReferences }, revision: number, data });
    return { name, recorded: false, collisionCount, actions: [recording(name, "the template is new", write)] };
  }
}

/** `carried` are the revisions that the workloads are labelled with. Among equal revisions, those win. */
export function planHistory(
  view: View,
  united: UnitedDeployment,
  blueprint: Blueprint,
  carried: readonly (string | undefined)[],
): History {
  const { metadata, status } = united;
  const stored = revisionsOf(view, united);
  const identity = identityOf(blueprint);
  const next = (stored.at(-1)?.revision ?? 0) + 1;
  const equal = stored.filter((revision) => standsFor(revision, identity));
  // OpenKruise leaves out fields that it does not know, but its status tells which revision this generation has.
  const named = stored.find((revision) => revision.metadata.name === status?.updatedRevision);
  const found =
    (status?.observedGeneration === metadata.generation ? named : undefined) ??
    equal.findLast((revision) => carried.includes(revision.metadata.name)) ??
    equal.at(-1);
  if (!found) return { ...newRevision(view, united, blueprint, next), stored };
  const { name } = found.metadata;
  const history = { name, recorded: true, collisionCount: status?.collisionCount ?? 0, stored };
  const alias = { metadata: { annotations: { [ANNOTATION.templateAlias]: identity } } };
  if (!equal.includes(found))
    return { ...history, actions: [recording(name, "it was made from this template", patch(REVISIONS, found, alias))] };
  if (found === stored.at(-1))
    return { ...history, actions: adoptRevisions(view, UNITED_DEPLOYMENTS, united, history) };
  const renumber = patch(REVISIONS, found, { revision: next });
  return { ...history, actions: [recording(name, "the template went back to it", renumber)] };
}

export function trimHistory(
  { spec }: UnitedDeployment,
  history: History,
  inUse: readonly (string | undefined)[],
): Action[] {
  const limit = Math.max(spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT, 0);
  const own = history.stored.filter(controllerOf);
  return own
    .slice(0, Math.max(own.length - limit, 0))
    .filter(({ metadata }) => metadata.name !== history.name && !inUse.includes(metadata.name))
    .map((revision) => deleteRevision(revision, `only ${limit} revisions are kept`));
}
