/** What a list of workloads and releases needs to know about each. */

/** Most urgent first. `waiting` is for a person. `unknown`: the user may not read all that it takes to tell. */
export const ATTENTIONS = ["stuck", "waiting", "unknown", "rolling", "healthy"] as const;
export type Attention = (typeof ATTENTIONS)[number];

export interface ReleaseLine {
  /** As in `trimtab rollout status -o json`. */
  readonly outcome: string;
  /** From 1. Absent unless a release is under way. */
  readonly step?: number;
  readonly steps: number;
  /** The new pods' share, such as `20%` or `5% (wanted 20%)`. Absent while nothing is routed. */
  readonly traffic?: string;
  /** Of the gates that judge it, the one that is worst off. */
  readonly gate?: { readonly name: string; readonly phase: string };
}
