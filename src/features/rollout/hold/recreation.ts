/** Holds a workload that is created again over its orphaned pods: in mid-release, or with a template that they lack. */
import { type Hold, holdOf } from "#api/rollout/hold";
import { isRouted, ROLLOUTS, revisionHeldAt } from "#api/rollout/schema";
import { digest } from "#kube/hash";
import { isList } from "#kube/json";
import { controllerOf, isTerminating, timestamp } from "#kube/objects";
import { PODS } from "#kube/resource";
import type { AdmissionRequest, Verdict } from "#runtime/admission/webhook";
import type { Context } from "#runtime/context";
import { readLive } from "#runtime/view";
import { templateIdOf } from "#workload/native/deployment";
import { liveSelected } from "#workload/owners/adoption";
import { isActive, slimPod } from "#workload/pod/pod";
import { hashOf } from "#workload/revisions/revisions";
import { type PastRevision, type ReleaseTarget, revisionOf, type WorkloadKind } from "../kinds/kind.ts";
import { rolloutOf } from "../sources.ts";
import { valuesOf } from "../styles/fields.ts";
import { askedBy, styleOf, styleUnder } from "../styles/styles.ts";
import { typed } from "../targets.ts";
import { isSameTemplate, kindIn, namedWorkloadRule, withParkedHold } from "./admission.ts";
import { asOwnerMeans } from "./intent.ts";

/** Whether the hold that a backup or an export brings is about the template that it comes with. */
function bringsItsHold(workload: ReleaseTarget, history: readonly PastRevision[]): boolean {
  const id = templateIdOf(workload.spec.template);
  const labels = history.filter(({ template }) => templateIdOf(template) === id).map(({ label }) => label);
  return [id, ...labels].map(hashOf).includes(hashOf(holdOf(workload)?.revision ?? ""));
}

/** The revision that most of the orphaned pods run, if the workload brings a template that none of them has. */
function revisionOfOrphans(
  kind: WorkloadKind,
  workload: ReleaseTarget,
  history: readonly PastRevision[],
  context: Context,
): string | undefined {
  if (history.length === 0 || kind.exemption?.(workload, workload)) return undefined;
  const pods = liveSelected(context.view, PODS, workload)
    .map((pod) => slimPod(pod))
    .filter(isActive);
  const podsOn = ({ label }: PastRevision): number => pods.filter((pod) => revisionOf(pod) === hashOf(label)).length;
  const known = new Set(history.map(({ label }) => hashOf(label)));
  // During a restore, such a pod's revision may not be restored yet, and may have this very template.
  if (pods.some((pod) => !controllerOf(pod) && !known.has(revisionOf(pod)))) return undefined;
  const running = history.filter((revision) => podsOn(revision) > 0);
  const isPresent = ({ template }: PastRevision): boolean =>
    isSameTemplate(kind, workload, { ...workload, spec: { ...workload.spec, template } }, context);
  return running.some(isPresent) ? undefined : running.toSorted((a, b) => podsOn(a) - podsOn(b)).at(-1)?.label;
}

function review(request: AdmissionRequest, context: Context): Verdict {
  const { view, gates, now } = context;
  const kind = kindIn(request);
  const asked = request.object as ReleaseTarget;
  // A malformed object is for the server's own validation to refuse.
  if (!kind || !asked.spec?.selector || !isList(asked.spec.template?.spec?.containers)) return {};
  // An exported manifest has the old UID, and the new object will get another.
  const workload = { ...asked, metadata: { ...asked.metadata, namespace: request.namespace, uid: request.uid } };
  const named = rolloutOf(kind.resource, workload.metadata, view);
  const rollout = named && readLive(view, ROLLOUTS, named.metadata);
  if (!rollout || isTerminating(rollout) || rollout.spec.disabled) return {};
  const [history, borne] = [kind.history(workload, view), holdOf(asked)];
  const stable = revisionHeldAt(rollout) ?? (borne ? undefined : revisionOfOrphans(kind, workload, history, context));
  if (!stable || bringsItsHold(workload, history)) return {};
  if (!borne && !history.some(({ label }) => hashOf(label) === hashOf(stable)))
    return { warnings: ["the stable revision was deleted with the workload, so every pod gets this template"] };
  const meant = borne ? asOwnerMeans(kind, { asked, stored: asked }, borne) : asked;
  const style = borne?.style ?? styleUnder(askedBy(rollout), kind, meant, gates);
  const holding = styleOf(kind, { style });
  const own = valuesOf(meant, holding.fields);
  if (holding.problems(own).length > 0) return {};
  // Backdate the hold: one that is older than its workload makes the controller wait for its pods, as after a restore.
  const since = timestamp(now - 2000);
  const identity = { id: digest(request.uid), style, rollout: rollout.metadata.name };
  const hold: Hold = { ...identity, routed: isRouted(rollout) || undefined, since, stable, own, held: own };
  return { object: withParkedHold(kind, typed(meant, kind), holding.arrive?.(hold, workload, context) ?? hold) };
}

/** It belongs in a webhook that fails open: a refusal in the middle of `kubectl replace --force` would be an outage. */
export const recreationRule = namedWorkloadRule("CREATE", review);
