import { useMemo } from "react";
import type { Background, Part, ReleasePage, WorkloadPage } from "../../protocol.ts";
import { BACKGROUND, type Feed, useFeed } from "../data/poll.ts";
import type { Answer } from "../data/request.ts";
import { withQuery } from "../routes.ts";

/** A part is absent while it loads. */
export type BackgroundParts = {
  readonly [Name in keyof Background]?: Background[Name] extends Part<infer Value> ? Answer<Value> : never;
};

interface Held {
  readonly latest: Background;
  /** Each part as it was when the API server last answered for it. */
  readonly answered: BackgroundParts;
}

function merge(held: Held | undefined, latest: Background): Held {
  const answers = (Object.keys(latest) as (keyof Background)[]).flatMap((name) => {
    const part = latest[name];
    return "failure" in part && part.failure.reason === "Unreachable" ? [] : [[name, part] as const];
  });
  return { latest, answered: { ...held?.answered, ...Object.fromEntries(answers) } };
}

/** While the whole page is marked as old, the parts keep their last data too. */
export function useBackground({ row, seen }: ReleasePage | WorkloadPage, old: boolean): BackgroundParts {
  const { kind, namespace, name, attention } = row;
  const path = withQuery("/api/background", { kind, namespace, name });
  const feed = useMemo((): Feed<Background, Held> => ({ pace: BACKGROUND, path: () => path, merge }), [path]);
  const { data, failure } = useFeed(feed, `${seen} ${attention} ${old}`);
  const parts = failure
    ? { why: { failure }, history: { failure }, templates: { failure }, events: { failure } }
    : data?.latest;
  return { ...parts, ...(old && data?.answered) };
}
