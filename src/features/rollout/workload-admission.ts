/** The rule that holds a change to a workload back. Only workloads that a Rollout names reach it. */
import { MARKER, RELEASE_FIELD_MANAGER, ROLLOUT_LABEL } from "../../api/rollout/keys.ts";
import { ROLLOUTS } from "../../api/rollout/kind.ts";
import { type Rollout, stepsOf } from "../../api/rollout/schema.ts";
import { isList } from "../../kube/json.ts";
import { isTerminating } from "../../kube/meta.ts";
import { describeProblem } from "../../kube/problem.ts";
import type { AdmissionRequest, Verdict } from "../../runtime/admission.ts";
import type { Context } from "../../runtime/feature.ts";
import { policiesIn, type RequestKind, type ScopedRule } from "../../runtime/scope/scope.ts";
import { readLive } from "../../runtime/view.ts";
import { templateIdOf } from "../../workload/replica-set.ts";
import type { Driver, Target } from "./driver.ts";
import { DRIVERS, driverFor, workloadKey } from "./drivers.ts";
import { annotated, annotationOf, isInRelease, withMarkersOf } from "./markers.ts";
import { rolloutSource, rolloutsByWorkload } from "./sources.ts";
import { typed } from "./targets.ts";

function updatesOf({ resource }: Driver): RequestKind {
  return { resource, operation: "UPDATE" };
}

/** Read live: a hold made for a Rollout that has just gone would never be lifted. */
function isActive({ metadata }: Rollout, { view }: Context): boolean {
  const live = readLive(view, ROLLOUTS, metadata);
  return live !== undefined && !isTerminating(live) && !live.spec.disabled;
}

/**
 * `kubectl rollout undo` swaps in an old ReplicaSet's annotations, and `kubectl replace` drops them all. Neither means
 * to end a release or revive one, so the stored markers stand. Editing a single marker is taken as meant.
 */
function withTrueMarkers(written: Target, stored: Target, templateChanged: boolean): Target {
  return templateChanged || (isInRelease(stored) && !isInRelease(written)) ? withMarkersOf(written, stored) : written;
}

function review(request: AdmissionRequest, context: Context): Verdict {
  const driver = DRIVERS.find(
    ({ resource }) => resource.plural === request.resource.resource && resource.group === request.resource.group,
  );
  const [asked, stored] = [request.object as Target, request.oldObject as Target];
  // A malformed object is for the server's own validation to refuse.
  if (
    !driver ||
    request.options?.fieldManager === RELEASE_FIELD_MANAGER ||
    !isList(asked.spec?.template?.spec?.containers)
  )
    return {};
  const { group, version, kind } = driver.resource;
  const key = workloadKey(request.namespace, { apiVersion: `${group}/${version}`, kind, name: stored.metadata.name });
  const [rollout] = context.view.find(rolloutSource, rolloutsByWorkload, key);
  if (!rollout || isTerminating(stored)) return {};

  const same =
    driver.sameTemplate?.(asked, stored, context) ??
    templateIdOf(asked.spec.template) === templateIdOf(stored.spec.template);
  const kept = withTrueMarkers(typed(asked, driver), stored, !same);
  const id = annotationOf(asked, ROLLOUT_LABEL.rolloutId);
  const triggered = id ? id !== annotationOf(stored, ROLLOUT_LABEL.rolloutId) : !same;
  if (!isInRelease(stored) && !(triggered && isActive(rollout, context) && driver.canStart(kept, context))) {
    const unstaged =
      id && !same && !triggered
        ? [`the template changed but the annotation ${ROLLOUT_LABEL.rolloutId} did not, so it rolls out with no steps`]
        : [];
    return { object: kept, warnings: unstaged };
  }
  const written = annotated(kept, { [MARKER.inProgressing]: JSON.stringify({ rolloutName: rollout.metadata.name }) });
  const edit = {
    written,
    stored,
    templateChanged: !same,
    restarts: triggered || !same,
    firstStep: stepsOf(rollout)[0],
  };
  const { workload, warnings, problems = [] } = driver.hold(edit, context);
  if (problems.length === 0) return { object: workload, warnings };
  return { refusal: { code: 422, reason: "Invalid", message: problems.map(describeProblem).join("; ") } };
}

export const workloadHoldRule: ScopedRule = {
  requests: DRIVERS.map(updatesOf),
  policies: policiesIn(rolloutSource, ({ metadata: { namespace = "" }, spec }) => {
    const driver = driverFor(spec?.workloadRef);
    return driver ? [{ requests: [updatesOf(driver)], namespaces: [namespace], names: [spec.workloadRef.name] }] : [];
  }),
  review,
};
