/** Calls the webhooks that the stored configurations name. CEL match conditions count as true: a scope may be wider. */
import { ApiError } from "../../../src/kube/errors.ts";
import { PATCH_TYPES } from "../../../src/kube/patch.ts";
import { MUTATING_WEBHOOKS, NAMESPACES, VALIDATING_WEBHOOKS } from "../../../src/kube/resource.ts";
import { matches } from "../../../src/kube/selector.ts";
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

/** Resolves with the object after mutation, or throws the refusal. */
export async function admit({ store, callWebhook }, request, phases = Object.values(PHASES)) {
  let { object } = request;
  for (const configurations of phases) {
    for (const webhook of store.list(configurations).flatMap((each) => ruled(each, request))) {
      if (!selects(store, webhook, request, object)) continue;
      const { url, service } = webhook.clientConfig;
      const response = await callWebhook(
        service?.path ?? new URL(url).pathname,
        wireCopy({ ...request, object }),
        webhook.timeoutSeconds,
      );
      if (!response && webhook.failurePolicy === "Ignore") continue;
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
      if (response.patch)
        object = applyPatch(object, JSON.parse(Buffer.from(response.patch, "base64").toString()), PATCH_TYPES.json);
    }
  }
  return object;
}
