/** The node agent's report on what a pod's containers really run. Its format and hashes are OpenKruise's. */

import { type ReportEntry, RUNTIME_REPORT } from "#api/metadata/pod";
import { read } from "#api/metadata/reader";
import { kubeletHash } from "#kube/hash";
import { compareText, goJson } from "#kube/json";
import { type Container, type DraftMeta, entry, type WholePod } from "#kube/objects";
import { lastingContainers, lastingStatuses } from "../pod/containers.ts";

/** A hot sidecar is told of its version this way, and must not restart for it. */
const UNTRACKED = new Set(["SIDECARSET_VERSION", "SIDECARSET_VERSION_ALT"]);

/** A variable that takes its value from one of the pod's labels or annotations. */
export interface MetadataVariable {
  readonly name: string;
  readonly from: "labels" | "annotations";
  readonly key: string;
}

/** How a running container compares with its pod. */
export interface Observation {
  /** It was started from the pod's present spec. */
  readonly runsSpec?: true;
  /** Set if its env reads metadata. `unread`: the agent reports the container, but could not read its env. */
  readonly env?: "current" | "stale" | "unread" | "unreported";
}

export function metadataVariables({ env = [] }: Container): MetadataVariable[] {
  // Of two variables with one name, the container gets the later.
  return [...new Map(env.map((variable) => [variable.name, variable])).values()].flatMap(
    ({ name, value, valueFrom }) => {
      const [, from, key] =
        /^metadata\.(labels|annotations)\['(.+)'\]$/.exec(valueFrom?.fieldRef?.fieldPath ?? "") ?? [];
      return key && !value && !UNTRACKED.has(name) ? [{ name, from: from as MetadataVariable["from"], key }] : [];
    },
  );
}

export function envHash(
  variables: readonly MetadataVariable[],
  valueOf: (variable: MetadataVariable) => string | undefined,
): number {
  const pairs = variables
    .toSorted((a, b) => compareText(a.name, b.name))
    .map((variable) => ({ name: variable.name, value: valueOf(variable) || undefined }));
  return kubeletHash(goJson(pairs.length > 0 ? pairs : null));
}

/** The hash of a container that starts now. */
export function impliedEnvHash(container: Container, metadata: DraftMeta): number {
  return envHash(metadataVariables(container), ({ from, key }) => entry(metadata[from], key));
}

/** The kubelet's hash of this spec: from Kubernetes 1.31, and before. The older one needs the server's order of fields. */
export function plainHashes(container: Container): [number, number] {
  return [kubeletHash(goJson({ image: container.image, name: container.name })), kubeletHash(goJson(container))];
}

/** A report that cannot be read is empty. */
export function readReport(metadata: DraftMeta): readonly ReportEntry[] {
  return read(RUNTIME_REPORT, metadata)?.containers ?? [];
}

/** By container. An entry counts only while it is about the container that the pod's status shows. */
export function observe(pod: WholePod): Map<string, Observation> {
  const { metadata, spec } = pod;
  const statuses = lastingStatuses(pod);
  const report = readReport(metadata);
  function about(container: Container): Observation {
    const id = statuses.find(({ name }) => name === container.name)?.containerID;
    const hashes = report.find(({ name, containerID }) => name === container.name && containerID === id)?.hashes;
    const runsSpec =
      (hashes?.plainHash !== undefined && plainHashes(container).includes(hashes.plainHash)) || undefined;
    // The agent does not restart a native sidecar for its env.
    if (!spec.containers.includes(container) || metadataVariables(container).length === 0) return { runsSpec };
    const measured = hashes?.extractedEnvFromMetadataHash;
    if (measured === undefined) return { runsSpec, env: hashes ? "unread" : "unreported" };
    return { runsSpec, env: measured === impliedEnvHash(container, metadata) ? "current" : "stale" };
  }
  return new Map(lastingContainers(spec).map((container) => [container.name, about(container)]));
}
