/** What the words after `rollout status`, `history`, `undo`, `pause` and `resume` name: Rollouts or workloads. */
import { rolloutKind } from "#api/rollout/kind";
import { ROLLOUTS } from "#api/rollout/schema";
import { hasCode } from "#kube/errors";
import { VERB_KINDS } from "#verbs/kinds";
import type { Target } from "#verbs/target";
import { type Cluster, namesIn, parseTarget } from "../cluster.ts";
import { findTarget, isWorkloadKind, type Selecting, selectedWords } from "../workloads.ts";

export type Subject = { readonly rollout: string } | Target;
type Purpose = "read" | "write";

const ROLLOUT = { kind: rolloutKind };

async function isRollout({ client, namespace }: Cluster, name: string): Promise<boolean> {
  const found = await client.get(ROLLOUTS, { namespace, name }).catch((error: unknown) => {
    if (!hasCode(error, 403)) throw error;
  });
  return found !== undefined;
}

/** A bare name for each Rollout, and `KIND/NAME` for each workload. */
export async function subjectWords(
  cluster: Cluster,
  words: readonly string[],
  options: Selecting,
  purpose: Purpose,
): Promise<string[]> {
  if (options.selector !== undefined) return selectedWords(cluster, words, options);
  const [first = "", ...rest] = words;
  // A verb that writes takes several Rollouts, so `pause deploy web` is about two if there is one called "deploy".
  const isKind =
    rest.length > 0 && isWorkloadKind(first) && !(purpose === "write" && (await isRollout(cluster, first)));
  const named = isKind ? await selectedWords(cluster, words, options) : words;
  const isWorkload = (word: string): boolean =>
    word.includes("/") && parseTarget([word], [ROLLOUT, ...VERB_KINDS]).target !== ROLLOUT;
  const all = [
    ...namesIn(
      named.filter((word) => !isWorkload(word)),
      rolloutKind,
    ),
    ...new Set(named.filter(isWorkload)),
  ];
  if (purpose === "read" && all.length > 1 && !named.every(isWorkload))
    throw new Error(`this command takes one ${ROLLOUTS.kind}, and got ${all.length}: ${all.join(", ")}`);
  return all;
}

export async function subjectOf(cluster: Cluster, word: string, purpose: Purpose): Promise<Subject> {
  return word.includes("/") ? findTarget(cluster, word, purpose) : { rollout: word };
}
