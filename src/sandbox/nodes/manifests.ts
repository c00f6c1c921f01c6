import { LABEL } from "#api/keys";
import type { Manifest } from "#kube/objects";

/** Any node with this label is simulated, including one that a user adds later. */
export const SIMULATED = "sandbox.trimtab.io/simulated";
export const PROVISIONER = "sandbox.trimtab.io/volumes";

export function nodeManifests(count: number): Manifest[] {
  return Array.from({ length: count }, (_, i) => {
    const name = `node-${i + 1}`;
    const labels = {
      [SIMULATED]: "true",
      [LABEL.nodeAgent]: "true",
      [LABEL.hostname]: name,
      [LABEL.zone]: `zone-${"abc".charAt(i % 3)}`,
      "kubernetes.io/os": "linux",
    };
    return { apiVersion: "v1", kind: "Node", metadata: { name, labels } };
  });
}

export const STORAGE_CLASS: Manifest = {
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name: "standard", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
  provisioner: PROVISIONER,
  allowVolumeExpansion: true,
};
