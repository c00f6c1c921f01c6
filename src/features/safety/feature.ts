/** Warns of safety settings that are nearly right, and honours `--allow-privileged`. */
import type { KubeObject } from "#kube/objects";
import { describeProblem } from "#kube/problem";
import { type Controller, type Feature, forObject, on } from "#runtime/feature";
import { allow, READ } from "#runtime/permissions";
import { type Wait, waitReason } from "#runtime/plan";
import { itself, type Source } from "#runtime/view";
import { deploymentSource, statefulSetSource } from "#workload/owners/controllers";
import { nearMisses } from "#workload/safety/settings";
import { advancedDaemonSetSource, advancedStatefulSetSource, cloneSetSource } from "#workload/sources";
import { WRONG_VALUE_WEBHOOKS } from "./admission.ts";
import { ALLOW_PRIVILEGED } from "./privileged.ts";

const INEFFECTIVE = waitReason("IneffectiveSetting", "correct that label or annotation");

/** The leader watches these anyway, for generated budgets. */
const WATCHED: Readonly<Record<string, Source>> = {
  deployment: deploymentSource,
  statefulset: statefulSetSource,
  cloneset: cloneSetSource,
  asts: advancedStatefulSetSource,
  ads: advancedDaemonSetSource,
};

/** It has no `for`, because the object is not held up: `trimtab why` gives these as warnings. */
function controllerFor([word, source]: [string, Source]): Controller {
  const waitsOf = (object: KubeObject): Wait[] =>
    nearMisses(source.resource, object).map((problem) => ({
      reason: INEFFECTIVE,
      message: describeProblem(problem),
      event: "Warning",
      passive: true,
    }));
  return {
    name: `${word}-settings-controller`,
    triggers: [on(source, (object) => (waitsOf(object).length > 0 ? itself(object) : []))],
    plan: forObject(source, (object) => ({ waits: waitsOf(object) })),
  };
}

export const safety: Feature = {
  controllers: Object.entries(WATCHED).map(controllerFor),
  webhooks: WRONG_VALUE_WEBHOOKS,
  flags: [ALLOW_PRIVILEGED],
  permissions: Object.values(WATCHED).map(({ resource }) => allow(resource, READ)),
};
