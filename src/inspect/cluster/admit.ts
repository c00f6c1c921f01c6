/** The manager's own admission, run on a copy of the cluster. */
import { type KubeObject, keyOf } from "#kube/objects";
import type { Resource } from "#kube/resource";
import { FEATURES } from "#manager/features";
import { decideReservation } from "#runtime/admission/reservations/batcher";
import { type CommitResult, surprises } from "#runtime/admission/reservations/committer";
import type { Reservation } from "#runtime/admission/reservations/reservation";
import { exemptNamespaces } from "#runtime/admission/scope/reconciler";
import { activeRules, reviewInOrder } from "#runtime/admission/scope/scope";
import type { AdmissionRequest, Operation, Verdict, Webhook } from "#runtime/admission/webhook";
import type { ClusterCopy } from "./cluster-copy.ts";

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

/** Stores all of the reservations, or gives the refusal and stores none. */
export async function commit(
  cluster: ClusterCopy,
  reservations: readonly Reservation[],
  dryRun = false,
): Promise<Pick<CommitResult, "refusal" | "awards">> {
  const results = await cluster.decide((context) =>
    reservations.flatMap((reservation) => {
      const object = cluster.get(reservation.source, reservation.address);
      return object ? [{ reservation, ...decideReservation(reservation, object, context) }] : [];
    }),
  );
  const refused = results.findLast(({ reservation, refusal }) => refusal && !reservation.optional);
  const awards = surprises(results.map((result) => ({ reservation: result.reservation, result })));
  if (refused || dryRun) return { refusal: refused?.refusal, awards };
  for (const { reservation, status, refusal } of results) {
    const { resource } = reservation.source;
    const whole = cluster.whole(resource, reservation.address);
    if (!whole) throw new Error(`${resource.kind} ${keyOf(reservation.address)} was never read`);
    if (status && !refusal) cluster.put(resource, reservation.address, { ...whole, ...{ status } });
  }
  return { awards };
}

/** Kinds' own validation is left out: what controllers write passes it. */
export async function admit(cluster: ClusterCopy, request: AdmissionRequest, dryRun = false): Promise<Verdict> {
  const exempt = exemptNamespaces(cluster.settings).includes(request.namespace ?? "");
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
    const review = (awards?: CommitResult["awards"]): Promise<Verdict> =>
      cluster.decide((context) => webhook.review({ ...request, object }, { ...context, awards }));
    const first = await review();
    const committed = first.refusal ? {} : await commit(cluster, first.reservations ?? [], dryRun);
    const verdict = committed.awards ? await review(committed.awards) : first;
    const refusal = committed.refusal ?? verdict.refusal;
    if (refusal) return { refusal };
    object = (verdict.object as KubeObject | undefined) ?? object;
  }
  return { object: object ?? undefined };
}
