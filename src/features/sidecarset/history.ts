/** A set's ControllerRevisions, and what its pin means among them. */
import { ANNOTATION, LABEL } from "#api/keys";
import { SIDECARSETS, type SidecarSet } from "#api/sidecarset/schema";
import { customVersionOf, type Pin, pinOf } from "#api/sidecarset/settings";
import { DEFAULT_HISTORY_LIMIT } from "#api/workload";
import { compareText, isObject, jsonContains } from "#kube/json";
import { type ControllerRevision, controllerOf, type KubeObject, keyOf } from "#kube/objects";
import { controllerReference, REVISIONS } from "#kube/resource";
import { type Action, act, create, patch } from "#runtime/actions";
import type { Context } from "#runtime/context";
import { ownerKeys } from "#runtime/feature";
import { type Index, readLive, source } from "#runtime/view";
import { deleteRevision, hashOf, hashRevision, RECORD_REVISION } from "#workload/revisions/revisions";
import { type Form, formOf, mintHash, type Pair, revisionDataOf } from "./content.ts";

export const HASH_KEYS = {
  full: ANNOTATION.sidecarHash,
  withoutImage: ANNOTATION.sidecarHashWithoutImage,
} as const;

/** The empty namespace means all, so that a manager limited to one namespace still sees those in its own. */
export const sidecarRevisions = source(REVISIONS, {
  namespace: "",
  selector: { matchExpressions: [{ key: LABEL.sidecarSet, operator: "Exists" }] },
});

const bySet: Index<ControllerRevision> = ({ metadata: { namespace, labels } }) => [
  keyOf({ namespace, name: labels?.[LABEL.sidecarSet] }),
];

export interface SidecarRevision extends Form {
  readonly name: string;
  /** The hashes that pods carry. OpenKruise may have computed them, so they are read from annotations and only compared. */
  readonly hashes: Pair;
  readonly customVersion?: string;
  /** Absent until the controller has recorded it. */
  readonly stored?: ControllerRevision;
}

export interface SidecarHistory {
  /** The present spec, as it is or will be recorded. */
  readonly latest: SidecarRevision;
  /** Oldest first. */
  readonly earlier: readonly SidecarRevision[];
  readonly collisionCount: number;
}

export type Archive = Pick<Context, "view" | "namespace">;

export function hashesOn({ metadata: { annotations } }: KubeObject, { covered }: Form): Pair {
  return {
    full: annotations?.[HASH_KEYS.full] || mintHash(covered.full),
    withoutImage: annotations?.[HASH_KEYS.withoutImage] || mintHash(covered.withoutImage),
  };
}

function read(stored: ControllerRevision): SidecarRevision | undefined {
  const { metadata, data } = stored;
  if (!isObject(data) || !isObject(data.spec)) return undefined;
  const form = formOf(data.spec);
  const customVersion = metadata.labels?.[LABEL.customVersion];
  return { ...form, name: metadata.name, hashes: hashesOn(stored, form), customVersion, stored };
}

/** Oldest first. Only the manager's namespace counts: whoever can write a revision there chooses what pods run. */
export function storedRevisions({ metadata }: SidecarSet, { view, namespace }: Archive): SidecarRevision[] {
  return view
    .find(sidecarRevisions, bySet, keyOf({ namespace, name: metadata.name }))
    .filter((revision) => (controllerOf(revision)?.uid ?? metadata.uid) === metadata.uid)
    .sort((a, b) => a.revision - b.revision || compareText(a.metadata.name, b.metadata.name))
    .flatMap((revision) => read(revision) ?? []);
}

function freeName(
  set: SidecarSet,
  form: Form,
  { view, namespace }: Archive,
): { name: string; collisionCount: number; stored?: ControllerRevision } {
  for (let collisionCount = set.status?.collisionCount ?? 0; ; collisionCount++) {
    const name = `${set.metadata.name}-${hashRevision(revisionDataOf(form), collisionCount)}`;
    const stored = readLive(view, REVISIONS, { namespace, name });
    // An earlier set of this name may have left the same content behind.
    const ours = stored && (!controllerOf(stored) || ownerKeys(SIDECARSETS, stored).includes(set.metadata.name));
    if (!stored || (ours && read(stored)?.text === form.text)) return { name, collisionCount, stored };
  }
}

export function historyOf(set: SidecarSet, archive: Archive): SidecarHistory {
  const form = formOf(set.spec);
  const all = storedRevisions(set, archive);
  const found = all.findLast(({ text }) => text === form.text);
  const { name, stored, collisionCount } = found
    ? { ...found, collisionCount: set.status?.collisionCount ?? 0 }
    : freeName(set, form, archive);
  const customVersion = customVersionOf(set) ?? found?.customVersion;
  const latest = { ...form, name, stored, customVersion, hashes: hashesOn(set, form) };
  return { latest, earlier: all.filter((revision) => revision !== found), collisionCount };
}

export function resolve({ by, value }: Pin, { earlier, latest }: SidecarHistory): SidecarRevision | undefined {
  return [...earlier, latest].findLast(
    ({ name, customVersion }) => (by === "revisionName" ? name : customVersion) === value,
  );
}

/** For admission, which must not take a revision that the watch has yet to deliver for one that does not exist. */
export function historyForPin(set: SidecarSet, archive: Archive): SidecarHistory {
  const history = historyOf(set, archive);
  const pin = pinOf(set.spec);
  if (!pin || resolve(pin, history)) return history;
  archive.view.relist(sidecarRevisions, archive.namespace);
  return historyOf(set, archive);
}

/** The set has never had another revision, so its pin comes from a backup or another cluster. */
export function isBrandNew({ earlier, latest }: SidecarHistory): boolean {
  return earlier.length === 0 && (latest.stored?.revision ?? 1) <= 1;
}

export function describeDangling({ by, value }: Pin, history: SidecarHistory): string {
  const { earlier, latest } = history;
  const known = [...earlier, latest].flatMap((each) =>
    by === "revisionName" ? each.name : (each.customVersion ?? []),
  );
  const outcome = isBrandNew(history) ? "new pods get its only revision" : "the pods that it selects are refused";
  const choices = [...new Set(known)].join(", ") || "none";
  return `the set has no revision with the ${by} "${value}" (it has: ${choices}), so ${outcome}`;
}

/** The writes that store the latest revision, adopt it, label it and give it the highest number. */
export function recordLatest(set: SidecarSet, { latest, earlier }: SidecarHistory, namespace: string): Action[] {
  const { name, stored, customVersion } = latest;
  const next = (earlier.at(-1)?.stored?.revision ?? 0) + 1;
  const ownerReferences = [controllerReference(SIDECARSETS, set)];
  const labels = { [LABEL.sidecarSet]: set.metadata.name, [LABEL.customVersion]: customVersion };
  if (!stored) {
    const metadata = {
      name,
      namespace,
      labels: { ...set.metadata.labels, ...labels, [LABEL.revisionHash]: hashOf(name) } as Record<string, string>,
      annotations: set.metadata.annotations,
      ownerReferences,
    };
    const object = { metadata, revision: next, data: revisionDataOf(latest) };
    return [act(RECORD_REVISION, name, "the sidecars are new", create(REVISIONS, object))];
  }
  const change = {
    metadata: { labels, ownerReferences: controllerOf(stored)?.uid === set.metadata.uid ? undefined : ownerReferences },
    revision: Math.max(stored.revision, next),
  };
  return jsonContains(stored, change)
    ? []
    : [act(RECORD_REVISION, name, "it is the latest", patch(REVISIONS, stored, change))];
}

export function prune({ spec }: SidecarSet, history: SidecarHistory, inUse: ReadonlySet<string | undefined>): Action[] {
  const limit = Math.max(1, spec.revisionHistoryLimit ?? DEFAULT_HISTORY_LIMIT);
  const pin = pinOf(spec);
  const pinned = pin && resolve(pin, history);
  return history.earlier
    .filter((revision) => revision !== pinned && !inUse.has(revision.name))
    .slice(0, Math.max(0, history.earlier.length + 1 - limit))
    .flatMap(({ stored }) => (stored ? [deleteRevision(stored, `revisionHistoryLimit is ${limit}`)] : []));
}
