/** Calls the webhooks that the stored configurations name, if their rules, selectors and match conditions agree. */

import { ApiError } from "#kube/errors";
import { PATCH_TYPES } from "#kube/patch";
import { MUTATING_WEBHOOKS, NAMESPACES, VALIDATING_WEBHOOKS } from "#kube/resource";
import { matches } from "#kube/selector";
import { conditionsHold } from "../../support/cel.ts";
import { applyPatch } from "./patches.ts";
import { wireCopy } from "./store.ts";

const has = (list, value) => list.includes(value) || list.includes("*");
const ruledByConfiguration = new WeakMap();

/** The webhooks whose rules name this request. A stored configuration never changes, so the answer is kept. */
function ruled(configuration, { resource, subResource, operation }) {
  const target = subResource ? `${resource.resource}/${subResource}` : resource.resource;
  const key = `${operation} ${target}.${resource.group}`;
  if (!ruledByConfiguration.has(configuration)) ruledByConfiguration.set(configuration, new Map());
  const known = ruledByConfiguration.get(configuration);
  if (!known.has(key)) {
    const names = (rule) =>
      has(rule.apiGroups, resource.group) && has(rule.operations, operation) && rule.resources.includes(target);
    known.set(key, configuration.webhooks?.filter(({ rules = [] }) => rules.some(names)) ?? []);
  }
  return known.get(key);
}

function selects(store, { namespaceSelector = {}, objectSelector = {} }, { namespace, oldObject }, object) {
  if (namespace && !matches(namespaceSelector, store.get(NAMESPACES, { name: namespace })?.metadata.labels))
    return false;
  return [object, oldObject].some((each) => each && matches(objectSelector, each.metadata?.labels));
}

export const PHASES = { mutating: MUTATING_WEBHOOKS, validating: VALIDATING_WEBHOOKS };

async function call(server, webhook, request, object) {
  if (!selects(server.store, webhook, request, object) || !conditionsHold(webhook, { ...request, object }))
    return object;
  const { url, service } = webhook.clientConfig;
  const response = await server.callWebhook(
    service?.path ?? new URL(url).pathname,
    wireCopy({ ...request, object }),
    webhook.timeoutSeconds,
  );
  if (!response && webhook.failurePolicy === "Ignore") {
    server.onMissedWebhook?.(request);
    return object;
  }
  if (!response)
    throw new ApiError(500, {
      code: 500,
      reason: "InternalError",
      message: `failed calling webhook "${webhook.name}"`,
    });
  if (!response.allowed) {
    const message = `admission webhook "${webhook.name}" denied the request: ${response.status.message}`;
    throw new ApiError(response.status.code, { ...response.status, message });
  }
  if (!response.patch) return object;
  return applyPatch(object, JSON.parse(Buffer.from(response.patch, "base64").toString()), PATCH_TYPES.json);
}

/** Resolves with the object after mutation, or throws the refusal. `server.laterWebhook` mutates after all others. */
export async function admit(server, request, phases = Object.values(PHASES)) {
  let { object } = request;
  for (const configurations of phases) {
    const webhooks = server.store.list(configurations).flatMap((each) => ruled(each, request));
    for (const webhook of webhooks) object = await call(server, webhook, request, object);
    const rewritten = configurations === PHASES.mutating && server.laterWebhook?.(request, object);
    if (!rewritten) continue;
    object = rewritten;
    for (const webhook of webhooks.filter(({ reinvocationPolicy }) => reinvocationPolicy === "IfNeeded"))
      object = await call(server, webhook, request, object);
  }
  return object;
}
