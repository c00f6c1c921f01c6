/** The loop of the verbs that take time. Each pass reads the cluster anew, so any pass can be repeated. */
import type { Access } from "#kube/client/change";
import { ApiError, hasCode, messageOf } from "#kube/errors";
import { type Clock, sleep } from "#kube/time";

const PAUSE = { shortest: 300, longest: 5000 };
/** How long a server that has answered before may be unreachable, or fail, before the verb gives up. */
const OUTAGE = 60_000;

export interface Session extends Access {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** Gets a line for each change. */
  progress(this: void, line: string): void;
}

export type Pass<T> =
  | { readonly result: T }
  | {
      /** Where things stand. */
      readonly state: string;
      /** Something has been achieved, so the timeout starts over. */
      readonly advanced?: boolean;
      /** Milliseconds that this wait may last beyond the timeout. */
      readonly extra?: number;
    };

/** A network error has a `code`, on itself or on a cause. Ours have none. */
export function isNetworkError(error: unknown): boolean {
  return error instanceof Error && !(error instanceof ApiError) && ("code" in error || isNetworkError(error.cause));
}

function isPassing(error: unknown): boolean {
  if (error instanceof ApiError) return error.code === 429 || error.code >= 500;
  return isNetworkError(error) || (error instanceof Error && isPassing(error.cause));
}

/** Runs passes until one has a result. It fails after `timeout` milliseconds without an advance; 0 means never. */
export async function poll<T>(session: Session, timeout: number, pass: () => Promise<Pass<T>>): Promise<T> {
  const { clock, signal, progress } = session;
  let [advancedAt, answeredAt, said, extra] = [clock.elapsed(), -Infinity, "", 0];
  for (;;) {
    const started = clock.elapsed();
    let state = said;
    try {
      const step = await pass();
      if ("result" in step) return step.result;
      [state, answeredAt, extra] = [step.state, clock.elapsed(), step.extra ?? 0];
      if (step.advanced) advancedAt = answeredAt;
    } catch (error) {
      // A conflict is routine: controllers write the status of the same objects.
      if (hasCode(error, 409)) answeredAt = clock.elapsed();
      else if (signal.aborted || !isPassing(error) || clock.elapsed() - answeredAt > OUTAGE) throw error;
      else state = `Trying again: ${messageOf(error)}`;
    }
    if (state !== said) progress(state);
    said = state;
    if (timeout > 0 && clock.elapsed() - advancedAt > timeout + extra) throw new Error(`timed out. ${state}`);
    // A large workload is read less often, so that following it stays cheap.
    await sleep(clock, Math.min(Math.max(PAUSE.shortest, 3 * (clock.elapsed() - started)), PAUSE.longest), signal);
    signal.throwIfAborted();
  }
}
