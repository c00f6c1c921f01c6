import type { Background, Part, ReleasePage, WorkloadPage } from "../../protocol.ts";
import { BACKGROUND, usePoll } from "../data/poll.ts";
import type { Answer } from "../data/request.ts";
import { withQuery } from "../routes.ts";

/** A part is absent while it loads. */
export type BackgroundParts = {
  readonly [Name in keyof Background]?: Background[Name] extends Part<infer Value> ? Answer<Value> : never;
};

/** While the whole page is marked as old, the parts keep their last data too. */
export function useBackground({ row, seen }: ReleasePage | WorkloadPage, old: boolean): BackgroundParts {
  const { kind, namespace, name, attention } = row;
  const path = withQuery("/api/background", { kind, namespace, name });
  const { data, failure } = usePoll<Background>(path, BACKGROUND, `${seen} ${attention} ${old}`);
  if (!failure || (data && old)) return data ?? {};
  return { why: { failure }, history: { failure }, templates: { failure }, events: { failure } };
}
