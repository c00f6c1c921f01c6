/** What two sets that can select the same pod may not both ask for. */
import type { SidecarSet } from "#api/sidecarset/schema";
import { baseOf, LISTS, namesInPod } from "#api/sidecarset/settings";
import { patchesIn, sidecarsIn } from "#api/sidecarset/validate";
import { jsonEqual } from "#kube/json";
import { invalid, type Problem } from "#kube/problem";
import { selectorsOverlap } from "#kube/selector";
import { formOf } from "./content.ts";

function canMeet(a: SidecarSet, b: SidecarSet): boolean {
  const [first, second] = [a.metadata.name, b.metadata.name];
  // A canary replaces its base wherever both select a pod.
  if (first === second || baseOf(a) === second || baseOf(b) === first || !a.spec.selector || !b.spec?.selector)
    return false;
  return (
    selectorsOverlap(a.spec.selector, b.spec.selector) &&
    selectorsOverlap(a.spec.namespaceSelector ?? {}, b.spec.namespaceSelector ?? {})
  );
}

function clashes({ spec }: SidecarSet, other: SidecarSet): Problem[] {
  const who = `SidecarSet ${other.metadata.name}, which can select the same pods,`;
  const theirs = formOf(other.spec).content;
  const names = new Set(
    LISTS.flatMap((list) => theirs[list] ?? []).flatMap((each) => [each.name, ...namesInPod(each)]),
  );
  const policies = new Map(patchesIn(theirs).map(({ key, policy }) => [key, policy]));
  return [
    ...sidecarsIn(spec)
      .filter(({ sidecar }) => [sidecar.name, ...namesInPod(sidecar)].some((name) => names.has(name)))
      .map(({ field, sidecar }) => invalid(`${field}.name`, sidecar.name, `${who} has a container of this name`)),
    ...(formOf(spec).content.volumes ?? []).flatMap((volume, i) =>
      theirs.volumes?.some((each) => each.name === volume.name && !jsonEqual(each, volume))
        ? [invalid(`spec.volumes[${i}].name`, volume.name, `${who} has a different volume of this name`)]
        : [],
    ),
    ...patchesIn(spec).flatMap(({ field, key, policy }) => {
      const both = [policy, policies.get(key) ?? "Retain"];
      return both.includes("Overwrite") && !both.includes("Retain")
        ? [invalid(field, key, `${who} patches this key too, and one of the two overwrites it`)]
        : [];
    }),
  ];
}

export function conflictProblems(set: SidecarSet, others: readonly SidecarSet[]): Problem[] {
  return others.filter((other) => canMeet(set, other)).flatMap((other) => clashes(set, other));
}
