/** A Deployment is released in one of two styles. Admission and the controllers choose by the same rule. */

import type { Gates } from "../../../api/gates.ts";
import { ROLLOUT_LABEL } from "../../../api/rollout/keys.ts";
import { savedStrategy } from "../../../api/rollout/saved-strategy.ts";
import { DEPLOYMENTS, REPLICA_SETS } from "../../../kube/resource.ts";
import type { Deployment } from "../../../kube/types.ts";
import { earliest } from "../../../runtime/plan.ts";
import { readLive } from "../../../runtime/view.ts";
import { isReady, readySince } from "../../../workload/availability.ts";
import { templateIdOf, withoutHashLabel } from "../../../workload/replica-set.ts";
import { type Driver, hasCaughtUp, shareOf } from "../driver.ts";
import { isInRelease, labelled } from "../markers.ts";
import { deploymentSource } from "../targets.ts";
import {
  FIELDS,
  inflate,
  inflationFault,
  isEnrolled,
  isInflated,
  liveValues,
  originalsOf,
  restore,
  saveOriginals,
  startingValue,
} from "./inflation.ts";
import { holdByInflation } from "./min-ready-hold.ts";
import { driven, holdByPausing, pausedTarget, releasePaused, takePaused } from "./paused.ts";
import { activePodsOf, familyOf, hashLabel, isBackOnStable, liveFamilyOf, stableOf } from "./replica-sets.ts";
import { replicasOf, withSpec } from "./strategy.ts";
import { isGuarded, safeToStore, UNGUARDED } from "./unguarded.ts";
import { slideWindow } from "./window.ts";

/** A release ends in the style that it began in, whatever happens to the gate. */
function usesMinReady(stored: Deployment, gates: Gates, type = stored.spec.strategy?.type): boolean {
  if (isEnrolled(stored)) return true;
  if (savedStrategy(stored) || (stored.spec.paused && isInRelease(stored))) return false;
  return gates.MinReadySecondsStrategy && type !== "Recreate";
}

function releaseDeployment(deployment: Deployment, keepHeld: boolean): Deployment {
  return withSpec(isEnrolled(deployment) ? restore(deployment) : releasePaused(deployment), {
    paused: keepHeld || undefined,
  });
}

export const deploymentDriver: Driver<Deployment> = {
  resource: DEPLOYMENTS,
  source: deploymentSource,
  type: "deployment",
  rollsBack: "at once",
  canStart: (written, { view }) =>
    replicasOf(written) > 0 && liveFamilyOf(view, written).all.some(({ spec }) => spec.replicas > 0),
  hold(edit, { view, gates }) {
    const { stored } = edit;
    const family = liveFamilyOf(view, edit.written);
    const written = isInRelease(stored)
      ? edit.written
      : labelled(edit.written, { [ROLLOUT_LABEL.stableRevision]: stableOf(family) });
    const type = written.spec.strategy?.type;
    if (usesMinReady(stored, gates, type))
      return holdByInflation({ ...edit, written }, isBackOnStable(written, family));
    const held = holdByPausing({ ...edit, written });
    if (!gates.MinReadySecondsStrategy || isInRelease(stored) || type !== "Recreate") return held;
    return {
      ...held,
      warnings: [
        "spec.strategy.type: MinReadySeconds needs RollingUpdate, so this release pauses the Deployment instead",
      ],
    };
  },
  observe(deployment, { view, now }) {
    const family = familyOf(view, deployment);
    const updated = activePodsOf(view, family.newest);
    // Under inflation no status field can be trusted, so availability is worked out from the user's own value.
    const delay = (originalsOf(deployment)?.minReadySeconds ?? 0) * 1000;
    const availableAt = updated.filter(isReady).map((pod) => (delay > 0 ? (readySince(pod) ?? 0) + delay : 0));
    return {
      replicas: replicasOf(deployment),
      settled: hasCaughtUp(deployment),
      revision: templateIdOf(deployment.spec.template),
      podTemplateHash: hashLabel(family.newest) ?? "",
      stableRevision:
        deployment.metadata.labels?.[ROLLOUT_LABEL.stableRevision] ?? stableOf(family) ?? hashLabel(family.newest),
      rollingBack: isBackOnStable(deployment, family),
      pods: family.all.flatMap((set) => activePodsOf(view, set)),
      updated,
      ready: availableAt.filter((time) => time <= now).length,
      wakeAt: earliest(availableAt.filter((time) => time > now)),
    };
  },
  podsFor: (deployment, size, { gates }) =>
    usesMinReady(deployment, gates) ? shareOf(size, replicasOf(deployment)) : pausedTarget(deployment, size),
  usesMinReady: (deployment, { gates }) => usesMinReady(deployment, gates),
  degradation: inflationFault,
  take(deployment, { view, gates }) {
    if (!usesMinReady(deployment, gates)) return safeToStore(takePaused(deployment), view);
    if (isInflated(deployment)) return inflate(deployment, liveValues(deployment).maxUnavailable);
    return inflate(isEnrolled(deployment) ? deployment : saveOriginals(deployment, FIELDS), startingValue(deployment));
  },
  realise(deployment, observed, batch, { view, now, gates }) {
    const originals = originalsOf(deployment);
    if (originals)
      return slideWindow(deployment, observed, batch, { originals, newest: familyOf(view, deployment).newest, now });
    const saved = savedStrategy(deployment) ?? savedStrategy(takePaused(deployment)) ?? { partition: 0 };
    const partition = pausedTarget(deployment, saved.partition) >= batch.target ? saved.partition : batch.size;
    const note = gates.AdvancedDeployment
      ? undefined
      : "nothing drives the ReplicaSets, because the AdvancedDeployment gate is off";
    return {
      workload: safeToStore(driven(deployment, { ...saved, partition, paused: undefined }), view),
      note: isGuarded(view) ? note : UNGUARDED,
    };
  },
  release: releaseDeployment,
  earlierTemplate(deployment, stableRevision, { view }) {
    const { all, old } = familyOf(view, deployment);
    const set = stableRevision ? all.find((each) => hashLabel(each) === stableRevision) : old.at(-1);
    const template = set && readLive(view, REPLICA_SETS, set.metadata)?.spec.template;
    return template && withoutHashLabel(template);
  },
};
