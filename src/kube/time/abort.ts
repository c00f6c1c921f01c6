import { setMaxListeners } from "node:events";

/**
 * A controller that also aborts with its parent. Abort it when its work ends: that is what releases the parent's
 * listener. (`AbortSignal.any` leaks on a long-lived parent.)
 */
export function childController(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  const follow = (): void => child.abort(parent?.reason);
  if (parent?.aborted) follow();
  else if (parent) {
    parent.addEventListener("abort", follow);
    child.signal.addEventListener("abort", () => parent.removeEventListener("abort", follow));
  }
  return child;
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });
}
