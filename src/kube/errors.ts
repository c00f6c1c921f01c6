import { isObject } from "./json.ts";
import type { Status } from "./objects.ts";

/** The server answered, and the answer was no. */
export class ApiError extends Error {
  readonly status: Status;

  constructor(
    readonly code: number,
    body: unknown,
  ) {
    const status: Status = isObject(body)
      ? body
      : { message: typeof body === "string" ? body.trim().slice(0, 500) : "" };
    super(status.message || `the API server answered ${code}`);
    this.status = status;
  }
}

export function hasCode(error: unknown, ...codes: readonly number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** The message, followed by those of its causes. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return [error.message, ...(cause === undefined ? [] : [messageOf(cause)])].filter(Boolean).join(": ");
}
