/** Names from a request or a manifest end up in API paths. These clients keep them to the objects that they name. */
import { DISTRIBUTIONS } from "#api/resource-distribution/schema";
import { Client } from "#kube/client/client";
import { safeMessageOf } from "#kube/client/secret-errors";
import type { ApiRequest, ApiResponse } from "#kube/client/transport";
import { ApiError } from "#kube/errors";
import { isObject } from "#kube/json";
import { SECRETS } from "#kube/resource";
import { systemClock } from "#kube/time";

/** A group, a list or an object, with no subresource but these two. A proxy, above all, would ignore `dryRun`. */
const OBJECT_PATH =
  /^\/(?:api|apis\/[^/]+)\/[^/]+(?:(?:\/namespaces\/[^/]+(?=\/))?\/(?<plural>[^/]+)(?:\/[^/]+(?:\/(?:status|scale))?)?)?$/;

const BY_RBAC = /^[\w.]+ ("[\w.-]+" )?is forbidden: User "[^"]+" cannot \w+ resource "\w+"/;
const WITHHELD = "a warning of the API server is withheld, as it may quote a Secret; `trimtab plan` shows it";

type Send = (request: ApiRequest, signal?: AbortSignal) => Promise<ApiResponse>;

const refusal = (message: string): ApiResponse => ({ code: 400, body: { message } });

function sending(
  client: Client,
  send: (request: ApiRequest, plural: string, next: Send) => Promise<ApiResponse>,
): Client {
  const transport = {
    async send(request: ApiRequest): Promise<ApiResponse> {
      const match = OBJECT_PATH.exec(request.path);
      // The API server decodes a path before it routes it, so an escaped slash is a slash.
      if (/%2[5f]/i.test(request.path))
        return refusal('a name, a namespace or an API version may not contain "/" or "%"');
      if (!match && request.path !== "/version") return refusal("the dashboard asks only for objects");
      const plural = match?.groups?.plural ?? "";
      if (plural === SECRETS.plural) return refusal("the dashboard reads no Secret");
      return send(request, plural, (asked) => client.send(asked));
    },
    stream: (): Promise<void> => Promise.reject(new Error("an action or a preview watches nothing")),
  };
  return new Client(transport, systemClock);
}

export function confined(client: Client): Client {
  return sending(client, (request, _, next) => next(request));
}

/** A ResourceDistribution may hold a Secret, and a dry run merges the input with the one that is stored. */
function withoutQuotes(response: ApiResponse, plural: string): ApiResponse {
  const secret = plural === DISTRIBUTIONS.plural;
  const warnings = secret && response.warnings?.length ? [WITHHELD] : response.warnings;
  if (response.code < 300) return { ...response, warnings };
  const error = new ApiError(response.code, response.body);
  const message =
    (secret && BY_RBAC.exec(error.message)?.[0]) || safeMessageOf(secret ? SECRETS : DISTRIBUTIONS, error);
  return { ...response, warnings, body: { ...(isObject(response.body) && response.body), message } };
}

/** As `confined`, and it can change nothing. */
export function lookingOnly(client: Client): Client {
  return sending(client, async (request, plural, next) => {
    if (request.method === "GET") return next(request);
    if (request.query?.dryRun !== "All") return refusal("a forecast writes nothing");
    return withoutQuotes(await next(request), plural);
  });
}
