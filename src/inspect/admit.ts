/** The manager's own admission, run on a model. */
import { keyOf } from "../kube/meta.ts";
import type { Resource } from "../kube/resource.ts";
import type { KubeObject } from "../kube/types.ts";
import { FEATURES } from "../manager/features.ts";
import type { AdmissionRequest, Operation, Verdict, Webhook } from "../runtime/admission.ts";
import type { Claim, Refusal } from "../runtime/claim.ts";
import { rule } from "../runtime/claim-lane.ts";
import { exemptNamespaces } from "../runtime/scope/keeper.ts";
import { activeRules, reviewInOrder } from "../runtime/scope/scope.ts";
import type { Model } from "./model.ts";

const SCOPED = FEATURES.flatMap(({ scopedWebhooks = [] }) => scopedWebhooks);

export function requestFor(
  operation: Operation,
  { group, version, plural }: Resource,
  object: KubeObject | undefined,
  oldObject?: KubeObject,
): AdmissionRequest {
  const { namespace, name } = (object ?? oldObject)?.metadata ?? {};
  return { uid: "", operation, resource: { group, version, resource: plural }, namespace, name, object, oldObject };
}

/** The webhooks that are installed for this request, apart from the scoped ones. */
export function webhooksFor(phase: Webhook["phase"], { operation, resource }: AdmissionRequest): Webhook[] {
  return FEATURES.flatMap(({ webhooks = [] }) => webhooks).filter(
    (webhook) =>
      webhook.phase === phase &&
      webhook.rules.some(
        ({ operations, apiGroups, resources }) =>
          operations.includes(operation) && apiGroups.includes(resource.group) && resources.includes(resource.resource),
      ),
  );
}

/** Stores all of the claims, or gives the refusal and stores none. */
export async function commit(model: Model, claims: readonly Claim[], dryRun = false): Promise<Refusal | undefined> {
  const rulings = await model.decide((context) =>
    claims.flatMap((claim) => {
      const object = model.get(claim.source, claim.address);
      return object ? [{ claim, ...rule(claim, object, context) }] : [];
    }),
  );
  const refused = rulings.findLast(({ claim, refusal }) => refusal && !claim.optional);
  if (refused || dryRun) return refused?.refusal;
  for (const { claim, status, refusal } of rulings) {
    const { resource } = claim.source;
    const whole = model.whole(resource, claim.address);
    if (!whole) throw new Error(`${resource.kind} ${keyOf(claim.address)} was never read`);
    if (status && !refusal) model.put(resource, claim.address, { ...whole, ...{ status } });
  }
  return undefined;
}

/** Kinds' own validation is left out: what controllers write passes it. */
export async function admit(model: Model, request: AdmissionRequest, dryRun = false): Promise<Verdict> {
  const exempt = exemptNamespaces(model.settings).includes(request.namespace ?? "");
  const reviews = [
    ...webhooksFor("mutating", request),
    ...(exempt ? [] : SCOPED).map(
      (webhook): Pick<Webhook, "review"> => ({
        review: (asked, context) => reviewInOrder(activeRules(webhook, context), asked, context),
      }),
    ),
  ];
  let { object } = request;
  for (const webhook of reviews) {
    const verdict = await model.decide((context) => webhook.review({ ...request, object }, context));
    const refusal = verdict.refusal ?? (await commit(model, verdict.claims ?? [], dryRun));
    if (refusal) return { refusal };
    object = (verdict.object as KubeObject | undefined) ?? object;
  }
  return { object: object ?? undefined };
}
