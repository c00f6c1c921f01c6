import type { Failure } from "../../protocol.ts";

/** `Disconnected`: the dashboard's own server gave no answer that the page can read. */
export interface Problem {
  readonly reason: Failure["reason"] | "Disconnected";
  readonly message: string;
}

export type Answer<T> = { readonly value: T } | { readonly failure: Problem };

/** A forecast rolls a copy of the cluster forward, which takes long for a large workload. */
const POST_TIMEOUT = 120_000;

/** In a name or a message, these would turn the text around them backwards. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

const DISCONNECTED: Problem = {
  reason: "Disconnected",
  message: "The dashboard's server does not answer. Is `trimtab dashboard` still running?",
};

/** Never throws. `text` is the reply as it came, to tell cheaply whether anything has changed. */
export async function request<T>(path: string, init: RequestInit): Promise<Answer<T> & { readonly text: string }> {
  try {
    const response = await fetch(path, { cache: "no-store", ...init });
    const text = (await response.text()).replace(REORDERING, "\ufffd");
    const body: unknown = JSON.parse(text);
    return response.ok ? { value: body as T, text } : { failure: body as Failure, text };
  } catch {
    return { failure: DISCONNECTED, text: "" };
  }
}

/** A Blob goes as its bytes, and anything else as JSON. */
export function post<T>(path: string, body: object, signal?: AbortSignal): Promise<Answer<T>> {
  const raw = body instanceof Blob;
  return request<T>(path, {
    method: "POST",
    headers: { "content-type": raw ? "application/octet-stream" : "application/json" },
    body: raw ? body : JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(POST_TIMEOUT), ...(signal ? [signal] : [])]),
  });
}
