/** Settings that v1beta1 has as fields and v1alpha1 as a label or annotation. Either spelling works in either version. */
import { parseInt32 } from "../../kube/int-or-percent.ts";
import { compact } from "../../kube/json.ts";
import { withEntries } from "../../kube/meta.ts";
import { ANNOTATION, LABEL } from "../keys.ts";
import type { CloneSet } from "./schema.ts";

type Value = string | number | boolean | undefined;

interface Mirror {
  readonly map: "labels" | "annotations";
  readonly key: string;
  parse(text: string | undefined): Value;
  read(set: CloneSet): Value;
  write(set: CloneSet, value: Value): CloneSet;
}

function preDownload(
  field: "imagePreDownloadParallelism" | "imagePreDownloadTimeoutSeconds" | "imagePreDownloadMinUpdatedReadyPods",
  key: string,
  parse: Mirror["parse"],
): Mirror {
  return {
    map: "annotations",
    key,
    parse,
    read: ({ spec }) => spec.updateStrategy?.rollingUpdate?.inPlaceUpdateStrategy?.[field],
    write(set, value) {
      const { updateStrategy } = set.spec;
      const old = updateStrategy?.rollingUpdate;
      if (!old && updateStrategy?.type === "OnDelete") return set;
      const rollingUpdate = { ...old, inPlaceUpdateStrategy: compact({ ...old?.inPlaceUpdateStrategy, [field]: value }) };
      return { ...set, spec: { ...set.spec, updateStrategy: { ...updateStrategy, rollingUpdate } } };
    },
  };
}

const MIRRORS: readonly Mirror[] = [
  {
    map: "labels",
    key: LABEL.excludePreparingDelete,
    parse: (text) => text === "true" || undefined,
    read: ({ spec }) => spec.scaleStrategy?.excludePreparingDelete || undefined,
    write(set, value) {
      const scaleStrategy = { ...set.spec.scaleStrategy, excludePreparingDelete: value === true || undefined };
      return { ...set, spec: { ...set.spec, scaleStrategy } };
    },
  },
  preDownload("imagePreDownloadParallelism", ANNOTATION.preDownloadParallelism, (text) => parseInt32(text) ?? text),
  preDownload("imagePreDownloadTimeoutSeconds", ANNOTATION.preDownloadTimeout, parseInt32),
  preDownload("imagePreDownloadMinUpdatedReadyPods", ANNOTATION.preDownloadMinReady, parseInt32),
];

function textOf({ metadata }: CloneSet, { map, key }: Mirror): string | undefined {
  return metadata[map]?.[key];
}

function fieldFromText(set: CloneSet, mirror: Mirror): CloneSet {
  const value = mirror.parse(textOf(set, mirror));
  return value === mirror.read(set) ? set : mirror.write(set, value);
}

function textFromField(set: CloneSet, mirror: Mirror): CloneSet {
  const value = mirror.read(set);
  if (value === mirror.parse(textOf(set, mirror))) return set;
  const map = withEntries(set.metadata[mirror.map], { [mirror.key]: value === undefined ? undefined : String(value) });
  return { ...set, metadata: { ...set.metadata, [mirror.map]: map } };
}

/** Moves the settings out of their fields, for a version that has none. */
export function fieldsToMetadata(stored: CloneSet): CloneSet {
  return MIRRORS.reduce(
    (set, mirror) => (mirror.read(set) === undefined ? set : mirror.write(textFromField(set, mirror), undefined)),
    stored,
  );
}

/** Makes the two spellings agree. The one that this write changed wins; if both or neither did, a set field does. */
export function reconcileMirrors(written: CloneSet, old?: CloneSet): CloneSet {
  return MIRRORS.reduce((set, mirror) => {
    const [text, value] = [textOf(set, mirror), mirror.read(set)];
    const fieldChanged = old !== undefined && value !== mirror.read(old);
    const textChanged = old !== undefined && text !== textOf(old, mirror);
    const textWins = fieldChanged === textChanged ? value === undefined : textChanged;
    if (textWins) return fieldFromText(set, mirror);
    return text === undefined ? set : textFromField(set, mirror);
  }, written);
}
