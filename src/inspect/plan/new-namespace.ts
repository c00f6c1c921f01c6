/** Objects in a namespace that the input creates. The server refuses a dry run there, so admission is run here. */
import { randomUUID } from "node:crypto";
import { LABEL } from "#api/keys";
import { type Kind, versionNamed } from "#api/kind";
import { ApiError } from "#kube/errors";
import { type KubeObject, labelled, type Manifest, timestamp } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { apiVersionOf, NAMESPACES, splitApiVersion } from "#kube/resource";
import type { Settings } from "#runtime/context";
import { metadataProblems } from "../check/names.ts";
import { admissionOffline, asDecoded } from "../check/offline.ts";
import type { Applied } from "./apply.ts";

const UNASKED =
  "its namespace does not exist yet, so the server could not be asked about it, or about its pod template";

function created(manifest: Pick<Manifest, "metadata">): KubeObject {
  const stamps = { uid: randomUUID(), resourceVersion: "", generation: 1, creationTimestamp: timestamp(Date.now()) };
  return { ...manifest, metadata: { ...manifest.metadata, name: manifest.metadata.name || "generated", ...stamps } };
}

/** The Namespace among the manifests whose absence is why the server refused, as it would be stored. */
export function namespaceBehind(error: unknown, manifests: readonly Manifest[]): KubeObject | undefined {
  const { kind, name } = (error instanceof ApiError && error.code === 404 && error.status.details) || {};
  const found = manifests.find(
    (each) =>
      each.apiVersion === apiVersionOf(NAMESPACES) && each.kind === NAMESPACES.kind && each.metadata.name === name,
  );
  if (kind !== NAMESPACES.plural || !found) return undefined;
  const metadata = { ...found.metadata, namespace: undefined };
  return labelled(created({ ...found, metadata }), { [LABEL.namespaceName]: name });
}

/** Like `dryApply`. With no `kind` it is one of Kubernetes' own, and is taken as it is written. */
export function applyOffline(kind: Kind | undefined, manifest: Manifest, settings: Settings): Applied {
  const [misnamed] = metadataProblems({ ...manifest.metadata });
  if (misnamed) throw new ApiError(422, { message: describeProblem(misnamed) });
  const { status: _, ...wanted } = manifest;
  if (!kind) return { next: created(wanted), warnings: [UNASKED] };
  const { version } = splitApiVersion(manifest.apiVersion);
  const written = asDecoded(versionNamed(kind, version), created(wanted));
  const { object = written, refusal, warnings = [] } = admissionOffline(kind, version, written, settings);
  if (refusal) throw new ApiError(refusal.code, refusal);
  return { next: object as KubeObject, warnings: [...warnings, UNASKED] };
}
