/** What a request to the API server asks for, read as the server itself reads it. */
import type { IncomingMessage } from "node:http";
import type { Place } from "#api/mesh/ownership";
import { ApiError } from "#kube/errors";
import { bodyWithin } from "#runtime/http/body";

export interface RequestTarget extends Place {
  readonly version: string;
  readonly name?: string;
  readonly subresource?: string;
}

export interface Request {
  readonly method: string;
  /** Such as `list` or `patch`; for a path with no resource, the method in lower case. */
  readonly verb: string;
  /** Decoded. */
  readonly path: string;
  readonly query: URLSearchParams;
  /** Absent for discovery and other paths with no resource. */
  readonly target?: RequestTarget;
}

const VERBS: Readonly<Record<string, string>> = {
  GET: "get",
  HEAD: "get",
  POST: "create",
  PUT: "update",
  PATCH: "patch",
  DELETE: "delete",
};
const REASONS: Readonly<Record<number, string>> = {
  400: "BadRequest",
  401: "Unauthorized",
  403: "Forbidden",
  404: "NotFound",
  410: "Expired",
  413: "RequestEntityTooLarge",
  415: "UnsupportedMediaType",
  417: "ExpectationFailed",
  429: "TooManyRequests",
  503: "ServiceUnavailable",
};
/** A little over the API server's own limit. */
const LARGEST_BODY = 8 * 1024 * 1024;

/** The proxy's own answer, which is thrown and then sent as a `Status`. */
export function refusal(code: number, message: string, retryAfterSeconds?: number): ApiError {
  const details = retryAfterSeconds === undefined ? undefined : { retryAfterSeconds };
  const reason = REASONS[code] ?? "InternalError";
  return new ApiError(code, { kind: "Status", apiVersion: "v1", status: "Failure", message, reason, details, code });
}

function decoded(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    throw refusal(400, "the path is not properly escaped");
  }
}

export function parseRequest(method: string, url: string): Request {
  const mark = url.includes("?") ? url.indexOf("?") : url.length;
  const [path, search] = [decoded(url.slice(0, mark)), url.slice(mark + 1)];
  const query = new URLSearchParams(search);
  const [root, ...segments] = path.replace(/\/$/, "").split("/");
  // The server could resolve such a path to another than the one that is judged here.
  if (root !== "" || segments.some((segment) => ["", ".", ".."].includes(segment)))
    throw refusal(400, "the path must be absolute, with no empty or relative steps");
  const request = { method, verb: method.toLowerCase(), path, query };
  const prefix = segments.shift();
  const group = prefix === "apis" ? segments.shift() : "";
  const version = segments.shift();
  if ((prefix !== "api" && prefix !== "apis") || !version || group === undefined || segments.length === 0)
    return request;
  const legacyWatch = segments[0] === "watch" && segments.length > 1;
  if (legacyWatch) segments.shift();
  const scoped =
    segments[0] === "namespaces" && segments.length > 2 && !["status", "finalize"].includes(segments[2] ?? "");
  const [resource = "", name, subresource] = segments.slice(scoped ? 2 : 0);
  const target = { group, version, resource, namespace: scoped ? segments[1] : undefined, name, subresource };
  const verb = VERBS[method] ?? request.verb;
  if (verb === "get" && legacyWatch) return { ...request, target, verb: "watch" };
  if (name !== undefined) return { ...request, target, verb };
  const watches = !["0", "false"].includes(query.get("watch")?.toLowerCase() ?? "0");
  const onCollection = { get: watches ? "watch" : "list", delete: "deletecollection" }[verb];
  return { ...request, target, verb: onCollection ?? verb };
}

/** The path of an object or its collection. */
export function pathTo({ group, version, namespace, resource, name, subresource }: RequestTarget): string {
  const steps = [
    ...(group ? ["apis", group] : ["api"]),
    version,
    ...(namespace ? ["namespaces", namespace] : []),
    ...[resource, name, subresource].filter((step) => step !== undefined),
  ];
  return `/${steps.map(encodeURIComponent).join("/")}`;
}

export function describe({ group, resource, namespace, name }: Place & Pick<RequestTarget, "name">): string {
  return [group ? `${resource}.${group}` : resource, name && `"${name}"`, namespace && `in namespace ${namespace}`]
    .filter(Boolean)
    .join(" ");
}

export async function readBody(message: IncomingMessage): Promise<Buffer> {
  const body = await bodyWithin(message, LARGEST_BODY);
  if (!body) throw refusal(413, "the body is larger than 8 MiB");
  return body;
}
