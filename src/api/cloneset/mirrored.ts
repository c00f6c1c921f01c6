/** Settings that v1beta1 has as fields and v1alpha1 as a label or annotation. Either spelling works in either version. */
import { parseInt32 } from "#kube/int-or-percent";
import { compact } from "#kube/json";
import { withEntries } from "#kube/objects";
import { ANNOTATION, LABEL } from "../keys.ts";
import type { CloneSet } from "./schema.ts";

type Value = string | number | boolean | undefined;

interface MirroredSetting {
  readonly map: "labels" | "annotations";
  readonly key: string;
  parse(text: string | undefined): Value;
  read(set: CloneSet): Value;
  /** The field is there, and turns the setting off. */
  off?(set: CloneSet): boolean;
  write(set: CloneSet, value: Value): CloneSet;
}

function preDownload(
  field: "imagePreDownloadParallelism" | "imagePreDownloadTimeoutSeconds" | "imagePreDownloadMinUpdatedReadyPods",
  key: string,
  parse: MirroredSetting["parse"],
): MirroredSetting {
  return {
    map: "annotations",
    key,
    parse,
    read: ({ spec }) => spec.updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy?.[field],
    write(set, value) {
      const { updateStrategy } = set.spec;
      const old = updateStrategy?.rollingUpdate;
      if (!old && updateStrategy?.type === "OnDelete") return set;
      const rollingUpdate = {
        ...old,
        inPlaceUpdateStrategy: compact({ ...old?.inPlaceUpdateStrategy, [field]: value }),
      };
      return { ...set, spec: { ...set.spec, updateStrategy: { ...updateStrategy, rollingUpdate } } };
    },
  };
}

const MIRRORS: readonly MirroredSetting[] = [
  {
    map: "labels",
    key: LABEL.excludePreparingDelete,
    parse: (text) => text === "true" || undefined,
    read: ({ spec }) => spec.scaleStrategy?.excludePreparingDelete || undefined,
    off: ({ spec }) => spec.scaleStrategy?.excludePreparingDelete === false,
    write(set, value) {
      const scaleStrategy = { ...set.spec.scaleStrategy, excludePreparingDelete: value === true || undefined };
      return { ...set, spec: { ...set.spec, scaleStrategy } };
    },
  },
  preDownload("imagePreDownloadParallelism", ANNOTATION.preDownloadParallelism, (text) => parseInt32(text) ?? text),
  preDownload("imagePreDownloadTimeoutSeconds", ANNOTATION.preDownloadTimeout, parseInt32),
  preDownload("imagePreDownloadMinUpdatedReadyPods", ANNOTATION.preDownloadMinReady, parseInt32),
];

function textOf({ metadata }: CloneSet, { map, key }: MirroredSetting): string | undefined {
  return metadata[map]?.[key];
}

function fieldFromText(set: CloneSet, mirror: MirroredSetting): CloneSet {
  const value = mirror.parse(textOf(set, mirror));
  return value === mirror.read(set) ? set : mirror.write(set, value);
}

function withText(
  set: CloneSet,
  { map, key }: Pick<MirroredSetting, "map" | "key">,
  text: string | undefined,
): CloneSet {
  if (set.metadata[map]?.[key] === text) return set;
  return { ...set, metadata: { ...set.metadata, [map]: withEntries(set.metadata[map], { [key]: text }) } };
}

function textFromField(set: CloneSet, mirror: MirroredSetting): CloneSet {
  const value = mirror.read(set);
  return value === mirror.parse(textOf(set, mirror)) ? set : withText(set, mirror, value?.toString());
}

/**
 * Makes the field and its label or annotation agree. The one that this write changed wins, and otherwise a set field.
 * Leaving the field out, as `kubectl replace` does, never removes the label or annotation.
 */
export function reconcileMirrors(written: CloneSet, old?: CloneSet): CloneSet {
  return MIRRORS.reduce((set, mirror) => {
    const [text, value] = [textOf(set, mirror), mirror.read(set)];
    const fieldChanged =
      old !== undefined && value !== mirror.read(old) && (value !== undefined || !!mirror.off?.(set));
    const textChanged = old !== undefined && text !== textOf(old, mirror);
    const textWins = fieldChanged === textChanged ? value === undefined : textChanged;
    if (textWins) return fieldFromText(set, mirror);
    return text === undefined ? set : textFromField(set, mirror);
  }, written);
}

const SHOWN = { map: "annotations", key: ANNOTATION.shownFromFields } as const;

/** Moves the settings from their fields to metadata, for v1alpha1. An annotation lists the keys that were added. */
export function fieldsToMetadata(stored: CloneSet): CloneSet {
  const inUse = MIRRORS.filter((mirror) => mirror.read(stored) !== undefined);
  const added = inUse.filter((mirror) => textOf(stored, mirror) === undefined).map(({ key }) => key);
  const moved = inUse.reduce((set, mirror) => mirror.write(textFromField(set, mirror), undefined), stored);
  return withText(moved, SHOWN, added.join(",") || undefined);
}

/** The reverse of `fieldsToMetadata`. */
export function metadataToFields(shown: CloneSet): CloneSet {
  const added = shown.metadata.annotations?.[SHOWN.key]?.split(",") ?? [];
  const set = withText(reconcileMirrors(shown), SHOWN, undefined);
  const redundant = MIRRORS.filter((mirror) => added.includes(mirror.key) && mirror.read(set) !== undefined);
  return redundant.reduce((next, mirror) => withText(next, mirror, undefined), set);
}
