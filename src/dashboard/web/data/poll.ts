/** Keeps a view's data current by asking again and again, one request at a time. */
import { useEffect, useMemo, useRef, useState } from "react";
import { type Problem, request } from "./request.ts";

/** Times are in milliseconds. */
export interface Pace {
  readonly interval: number;
  /** It rests at least this many times as long as the last reply took. */
  readonly restFactor: number;
  readonly timeout: number;
}

export const LIVE: Pace = { interval: 400, restFactor: 1, timeout: 10_000 };
/** Each of these requests reads from the API server. */
export const BACKGROUND: Pace = { interval: 3000, restFactor: 5, timeout: 60_000 };
export const SELDOM: Pace = { interval: 30_000, restFactor: 1, timeout: 10_000 };

const RETRY = 1000;
/** Drawing a reply costs time too: a megabyte earns half a second of rest. */
const CHARACTERS_PER_MILLISECOND = 2000;

export interface Feed<Reply, Data> {
  readonly pace: Pace;
  path(held: Data | undefined): string;
  merge(held: Data | undefined, reply: Reply): Data;
}

export interface Polled<Data> {
  /** The last good answer, which outlasts a failure. */
  readonly data?: Data;
  /** Why the latest request failed. */
  readonly failure?: Problem;
  /** With a failure: when `data` was last confirmed. */
  readonly confirmed?: string;
}

/** Publishes only what differs from the last time. Returns a function that asks at once. */
function poll<Reply, Data>(
  feed: Feed<Reply, Data>,
  publish: (state: Polled<Data>) => void,
  signal: AbortSignal,
): () => void {
  const { interval, restFactor, timeout } = feed.pace;
  let data: Data | undefined;
  let confirmed: string | undefined;
  let lastText: string | undefined;
  let timer: number | undefined;
  let [asking, askAgain] = [false, false];

  /** Resolves with how long to rest. */
  async function ask(): Promise<number> {
    const started = performance.now();
    const answer = await request<Reply>(feed.path(data), {
      signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]),
    });
    if (signal.aborted) return 0;
    const changed = answer.text !== lastText;
    lastText = answer.text;
    if ("failure" in answer) {
      if (changed) publish({ data, failure: answer.failure, confirmed });
      return RETRY;
    }
    confirmed = new Date().toISOString();
    if (changed) {
      data = feed.merge(data, answer.value);
      publish({ data });
    }
    const took = performance.now() - started;
    return Math.max(interval, took * restFactor, answer.text.length / CHARACTERS_PER_MILLISECOND);
  }

  function wake(): void {
    window.clearTimeout(timer);
    if (signal.aborted || document.hidden) return;
    askAgain = asking;
    if (asking) return;
    asking = true;
    void ask().then((rest) => {
      asking = false;
      timer = window.setTimeout(wake, askAgain ? 0 : rest);
    });
  }

  document.addEventListener("visibilitychange", wake, { signal });
  wake();
  return wake;
}

/** `feed` must keep its identity. A change of `cue` makes it ask at once. */
export function useFeed<Reply, Data>(feed: Feed<Reply, Data>, cue?: string): Polled<Data> {
  const [state, setState] = useState<Polled<Data>>({});
  const wake = useRef<() => void>(undefined);
  // Declared first, so that the first cue finds nothing to wake and costs no second request.
  useEffect(() => wake.current?.(), [cue]);
  useEffect(() => {
    const lifetime = new AbortController();
    wake.current = poll(feed, setState, lifetime.signal);
    return () => lifetime.abort();
  }, [feed]);
  return state;
}

/** For an address whose every reply is whole. */
export function usePoll<Data>(path: string, pace: Pace): Polled<Data> {
  const feed = useMemo((): Feed<Data, Data> => ({ pace, path: () => path, merge: (_, reply) => reply }), [path, pace]);
  return useFeed(feed);
}
