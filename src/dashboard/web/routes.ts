/** The page's own addresses. No other link is ever built from a cluster's text. */
import type { Target } from "../protocol.ts";

export const RELEASE_KIND = "rollout";
/** In place of the namespace of a cluster-scoped object. */
export const NO_NAMESPACE = "-";

export function pathTo({ kind, namespace = NO_NAMESPACE, name }: Target): string {
  const parts = kind === RELEASE_KIND ? ["releases", namespace, name] : ["workloads", kind, namespace, name];
  return `/${parts.map(encodeURIComponent).join("/")}`;
}

/** Leaves out what is empty. */
export function withQuery(path: string, values: Readonly<Record<string, string | undefined>>): string {
  const pairs = Object.entries(values).flatMap(([key, value]) => (value ? [[key, value]] : []));
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs).toString()}` : path;
}
