/**
 * What an entry says about the policies that it was made for. It travels in the entry's path, so it reaches a replica
 * with every request, however far that replica's watches are behind.
 */

/** One revision of a policy that has passed admission, and may or may not be stored by now. */
export interface PendingPolicy {
  readonly plural: string;
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  /** A hash. A write in an older version can change the stored spec through an annotation, within one generation. */
  readonly spec: string;
}

export interface PolicyVersion {
  /** A digest of all stored policies. */
  readonly digest: string;
  readonly pendingPolicies: readonly PendingPolicy[];
}

/** Stands for more pending policies than fit in a path. No replica ever knows it, so each request lists the policies. */
export const UNKNOWABLE = "all";
const LONGEST_PATH = 4000;

/** Each segment is a DNS subdomain, as the path of a Service reference requires. */
export function versionPath({ digest, pendingPolicies }: PolicyVersion): string {
  const segments = pendingPolicies.flatMap(({ plural, generation, spec, uid, namespace, name }) => [
    [plural, generation, spec, uid, ...(namespace ? [namespace] : [])].join("."),
    name,
  ]);
  const path = `/${[digest, ...segments].join("/")}`;
  return path.length <= LONGEST_PATH ? path : `/${UNKNOWABLE}`;
}

export function readVersion([digest, ...segments]: readonly string[]): PolicyVersion | undefined {
  const pendingPolicies = segments.flatMap((segment, i): PendingPolicy[] => {
    const [plural = "", generation, spec = "", uid = "", namespace] = segment.split(".");
    const name = segments[i + 1];
    return i % 2 === 0 && name ? [{ plural, generation: Number(generation), spec, uid, namespace, name }] : [];
  });
  return digest ? { digest, pendingPolicies } : undefined;
}
