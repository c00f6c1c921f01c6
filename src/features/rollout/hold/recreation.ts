/** Holds a workload that was deleted in mid-release, and is created again over its orphaned pods. */
import type { Hold } from "../../../api/rollout/hold.ts";
import { ROLLOUTS } from "../../../api/rollout/kind.ts";
import { revisionHeldAt } from "../../../api/rollout/schema.ts";
import { digest } from "../../../kube/hash.ts";
import { isList } from "../../../kube/json.ts";
import { isTerminating, timestamp } from "../../../kube/meta.ts";
import type { AdmissionRequest, Verdict } from "../../../runtime/admission.ts";
import type { Context } from "../../../runtime/feature.ts";
import { readLive } from "../../../runtime/view.ts";
import { hashOf } from "../../../workload/revisions.ts";
import type { Target } from "../kinds/kind.ts";
import { isInRelease } from "../markers.ts";
import { rolloutOf } from "../sources.ts";
import { valuesOf } from "../styles/fields.ts";
import { styleOf } from "../styles/styles.ts";
import { typed } from "../targets.ts";
import { kindIn, namedWorkloadRule, withParkedHold } from "./admission.ts";

function review(request: AdmissionRequest, { view, gates, now }: Context): Verdict {
  const kind = kindIn(request);
  const written = request.object as Target;
  // One from a backup brings its own hold. A malformed one is for the server's own validation to refuse.
  if (!kind || isInRelease(written) || !written.spec?.selector || !isList(written.spec.template?.spec?.containers))
    return {};
  // The uid of an export is not the one that it will get.
  const workload = { ...written, metadata: { ...written.metadata, namespace: request.namespace, uid: request.uid } };
  const named = rolloutOf(kind.resource, workload.metadata, view);
  const rollout = named && readLive(view, ROLLOUTS, named.metadata);
  const stable = rollout && !isTerminating(rollout) && !rollout.spec.disabled ? revisionHeldAt(rollout) : undefined;
  if (!rollout || !stable) return {};
  if (!kind.history(workload, view).some(({ label }) => hashOf(label) === hashOf(stable)))
    return { warnings: ["the stable revision was deleted with the workload, so every pod gets this template"] };
  const style = kind.styleFor(written, gates);
  const own = valuesOf(written, styleOf(kind, { style }).fields);
  if (styleOf(kind, { style }).problems(own).length > 0) return {};
  // A hold that is older than its workload has the pods adopted as after a restore.
  const since = timestamp(now - 2000);
  const hold: Hold = { id: digest(request.uid), style, rollout: rollout.metadata.name, since, stable, own, held: own };
  return {
    object: withParkedHold(kind, typed(written, kind), styleOf(kind, hold).arrive?.(hold, workload, view) ?? hold),
  };
}

/** It belongs in a webhook that fails open: a refusal in the middle of `kubectl replace --force` would be an outage. */
export const recreationRule = namedWorkloadRule("CREATE", review);
