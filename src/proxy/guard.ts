/** Decides whether a request for single objects is the subset's to make. */
import type { OutgoingHttpHeaders } from "node:http";
import { dependsOnLabels, knows } from "#api/mesh/ownership";
import { DEFAULT_SUBSET, reportsName, routesName } from "#api/mesh/table";
import { ApiError } from "#kube/errors";
import { parseJson } from "#kube/json";
import type { StringMap } from "#kube/objects";
import { type Body, parseBody } from "./body.ts";
import { describe, pathTo, type Request, type RequestTarget, readBody, refusal } from "./request.ts";
import type { Shard } from "./shard.ts";
import type { Upstream } from "./upstream.ts";

const LOCKS = ["coordination.k8s.io/leases", "/configmaps", "/endpoints"];
/** Questions that store nothing, and that an operator asks about its own callers. */
const REVIEW_GROUPS = ["authentication.k8s.io", "authorization.k8s.io"];
/** These act on a pod or node even when they come as a GET. */
const ACTING = ["exec", "attach", "portforward", "proxy"];

export interface Call {
  readonly request: Request;
  readonly target: RequestTarget;
  readonly headers: OutgoingHttpHeaders;
  readonly agent?: string;
  /** Reads the body, once. */
  body(): Promise<Buffer>;
}

export interface Home {
  readonly app: string;
  readonly namespace: string;
}

export function isReview({ group, resource }: RequestTarget): boolean {
  return REVIEW_GROUPS.includes(group) && resource.endsWith("reviews");
}

export function isWrite({ request, target }: Call): boolean {
  return request.verb !== "get" || ACTING.includes(target.subresource ?? "");
}

export function notOurs({ subset }: Shard, target: RequestTarget): ApiError {
  const who = subset === DEFAULT_SUBSET ? "the default subset" : `subset ${subset}`;
  return refusal(403, `ControllerMesh: ${who} does not own ${describe(target)} at present`);
}

async function readable(call: Call): Promise<Body> {
  const body = parseBody(await call.body());
  // On 415, Go's clients go back from CBOR to JSON.
  if (!body) throw refusal(415, "the proxy has to read this body, so it must be an object in JSON or protobuf");
  return body;
}

/** If the call is for the operator's lock: the same call for its subset's own. The mesh's own objects are refused. */
export async function lockCall(
  call: Call,
  shard: Shard,
  home: Home,
): Promise<{ target: RequestTarget; body?: Buffer } | undefined> {
  const { target, request } = call;
  if (target.namespace !== home.namespace || !LOCKS.includes(`${target.group}/${target.resource}`)) return undefined;
  const name = target.name ?? (request.verb === "create" ? (await readable(call)).name : undefined) ?? "";
  const isMailbox = target.resource === "configmaps" && [routesName(home.app), reportsName(home.app)].includes(name);
  if (isMailbox && isWrite(call)) throw refusal(403, `ControllerMesh: ConfigMap ${name} is the mesh's own`);
  const plain = shard.table.configuration?.controller?.leaderElectionName;
  if (!plain || (name !== plain && !name.startsWith(`${plain}---`))) return undefined;
  const own = shard.subset === DEFAULT_SUBSET ? plain : `${plain}---${shard.subset}`;
  if (name !== plain && name !== own) throw refusal(403, `ControllerMesh: ${name} is another subset's lock`);
  const body = ["create", "update", "patch"].includes(request.verb) ? parseBody(await call.body()) : undefined;
  return {
    target: { ...target, name: target.name && own },
    body: body?.name === plain && own !== plain ? body.renamed(own) : undefined,
  };
}

/**
 * The labels that decide whose the object is: those stored, or for a new object those in the body. The server's own
 * answer is thrown if it has no such object, also in a namespace that does not exist. Undefined if none were read.
 */
export async function decidingLabels(call: Call, shard: Shard, upstream: Upstream): Promise<StringMap | undefined> {
  const { target, request, agent, headers } = call;
  const byLabels = dependsOnLabels(shard.share(target, agent, "read"));
  if (target.name === undefined)
    return byLabels && request.verb === "create" ? ((await readable(call)).labels ?? {}) : undefined;
  if (!byLabels && knows(shard.table, target)) return undefined;
  const impersonation = Object.entries(headers).filter(([name]) => /^(impersonate-|user-agent)/.test(name));
  const { message } = await upstream.send({
    method: "GET",
    url: pathTo({ ...target, subresource: undefined }),
    headers: {
      ...Object.fromEntries(impersonation),
      accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
    },
  });
  const stored = await readBody(message);
  if (message.statusCode === 200) return parseBody(stored)?.labels ?? {};
  const mayCreate = request.verb === "update" || String(headers["content-type"]).includes("apply-patch");
  if (message.statusCode === 404 && mayCreate && byLabels && !target.subresource)
    return (await readable(call)).labels ?? {};
  throw new ApiError(message.statusCode ?? 502, parseJson(stored.toString()));
}
