/** How an error reaches the page. */
import { ApiError, messageOf } from "#kube/errors";
import { isNetworkError } from "#verbs/poll";
import type { Failure, Part } from "../protocol.ts";

/** A request that the dashboard itself turns down. */
export class Refusal extends Error {
  constructor(
    readonly reason: Failure["reason"],
    message: string,
  ) {
    super(message);
  }
}

function reasonOf(error: unknown): Failure["reason"] {
  if (error instanceof Refusal) return error.reason;
  if (!(error instanceof ApiError)) return isNetworkError(error) ? "Unreachable" : "Refused";
  if (error.code === 401 || error.code === 403) return "Forbidden";
  if (error.code === 404) return "NotFound";
  return error.code > 500 ? "Unreachable" : "Refused";
}

export function failureOf(error: unknown): Failure {
  return { reason: reasonOf(error), message: messageOf(error) };
}

export async function part<T>(work: Promise<T> | (() => Promise<T>)): Promise<Part<T>> {
  try {
    return { value: await (typeof work === "function" ? work() : work) };
  } catch (error) {
    return { failure: failureOf(error) };
  }
}
