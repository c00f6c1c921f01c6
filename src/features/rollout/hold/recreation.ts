/** Holds a workload that was deleted in mid-release, and is created again over its orphaned pods. */
import { type Hold, holdOf } from "../../../api/rollout/hold.ts";
import { ROLLOUTS } from "../../../api/rollout/kind.ts";
import { revisionHeldAt } from "../../../api/rollout/schema.ts";
import { digest } from "../../../kube/hash.ts";
import { isList } from "../../../kube/json.ts";
import { isTerminating, timestamp } from "../../../kube/meta.ts";
import type { AdmissionRequest, Verdict } from "../../../runtime/admission.ts";
import type { Context } from "../../../runtime/feature.ts";
import { readLive } from "../../../runtime/view.ts";
import { templateIdOf } from "../../../workload/replica-set.ts";
import { hashOf } from "../../../workload/revisions.ts";
import type { PastRevision, Target } from "../kinds/kind.ts";
import { rolloutOf } from "../sources.ts";
import { valuesOf } from "../styles/fields.ts";
import { styleOf } from "../styles/styles.ts";
import { typed } from "../targets.ts";
import { kindIn, namedWorkloadRule, withParkedHold } from "./admission.ts";
import { asOwnerMeans } from "./wishes.ts";

/** Whether the hold that a backup or an export brings is about the template that it comes with. */
function bringsItsHold(workload: Target, history: readonly PastRevision[]): boolean {
  const id = templateIdOf(workload.spec.template);
  const labels = history.filter(({ template }) => templateIdOf(template) === id).map(({ label }) => label);
  return [id, ...labels].map(hashOf).includes(hashOf(holdOf(workload)?.revision ?? ""));
}

function review(request: AdmissionRequest, { view, gates, now }: Context): Verdict {
  const kind = kindIn(request);
  const asked = request.object as Target;
  // A malformed object is for the server's own validation to refuse.
  if (!kind || !asked.spec?.selector || !isList(asked.spec.template?.spec?.containers)) return {};
  // The uid of an export is not the one that it will get.
  const workload = { ...asked, metadata: { ...asked.metadata, namespace: request.namespace, uid: request.uid } };
  const named = rolloutOf(kind.resource, workload.metadata, view);
  const rollout = named && readLive(view, ROLLOUTS, named.metadata);
  const stable = rollout && !isTerminating(rollout) && !rollout.spec.disabled ? revisionHeldAt(rollout) : undefined;
  if (!rollout || !stable) return {};
  const [history, borne] = [kind.history(workload, view), holdOf(asked)];
  if (bringsItsHold(workload, history)) return {};
  if (!borne && !history.some(({ label }) => hashOf(label) === hashOf(stable)))
    return { warnings: ["the stable revision was deleted with the workload, so every pod gets this template"] };
  const meant = borne ? asOwnerMeans(kind, { asked, stored: asked }, borne) : asked;
  const style = borne?.style ?? kind.styleFor(meant, gates);
  const holding = styleOf(kind, { style });
  const own = valuesOf(meant, holding.fields);
  if (holding.problems(own).length > 0) return {};
  // A hold that is older than its workload has the pods adopted as after a restore.
  const since = timestamp(now - 2000);
  const hold: Hold = { id: digest(request.uid), style, rollout: rollout.metadata.name, since, stable, own, held: own };
  return { object: withParkedHold(kind, typed(meant, kind), holding.arrive?.(hold, workload, view) ?? hold) };
}

/** It belongs in a webhook that fails open: a refusal in the middle of `kubectl replace --force` would be an outage. */
export const recreationRule = namedWorkloadRule("CREATE", review);
