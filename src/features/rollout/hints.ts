/** Commands to paste, for messages. */
import type { KubeObject } from "#kube/objects";
import type { WorkloadKind } from "./kinds/kind.ts";

export function rolloutHint(verb: string, { metadata }: KubeObject, flags = ""): string {
  return `\`trimtab rollout ${verb} ${metadata.name} -n ${metadata.namespace}${flags}\``;
}

export function whyHint({ metadata }: KubeObject): string {
  return `\`trimtab why rollout/${metadata.name} -n ${metadata.namespace}\``;
}

export function kubectlHint(verb: string, { resource }: WorkloadKind, { metadata }: KubeObject): string {
  return `\`kubectl ${verb} ${resource.plural}.${resource.group}/${metadata.name} -n ${metadata.namespace}\``;
}
