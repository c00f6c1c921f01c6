import { expect, test } from "vitest";
import { MARKER, ROLLOUT_ANNOTATION } from "#api/rollout/keys";
import { deployment, rollout } from "../../../test/support/kinds/rollout.ts";
import { contextOf, meta, viewOf } from "../../../test/support/unit/plans.ts";
import { batchReleaseRules, rolloutRules } from "./admission.ts";

test.for([
  [{ [MARKER.inProgressing]: '{"rolloutName":"web"}' }, ["spec.workloadRef"]],
  [{}, []],
])("a Rollout that still reads Healthy cannot leave a held workload: %j", ([annotations, fields]) => {
  const old = { ...rollout([1, "100%"]), metadata: meta("web"), status: { phase: "Healthy" } };
  const object = { ...old, spec: { ...old.spec, workloadRef: { ...old.spec.workloadRef, name: "other" } } };
  const workload = {
    ...deployment(),
    metadata: meta("web", { annotations, labels: { "rollouts.kruise.io/stable-revision": "v1" } }),
  };
  const view = viewOf([], ({ path }) => {
    if (path.endsWith("/rollouts")) return { code: 200, body: { items: [old] } };
    return path.endsWith("/deployments/web") ? { code: 200, body: workload } : { code: 404, body: {} };
  });
  const { problems } = rolloutRules.validate({ object, old, version: "v1beta1" }, contextOf({ view }));
  expect(problems.map(({ field }) => field)).toEqual(fields);
});

test("v1alpha1's rolloutID is refused, except in a Rollout that has it already", () => {
  const annotations = { [ROLLOUT_ANNOTATION.alphaRolloutId]: "7" };
  const object = { ...rollout([1, "100%"]), metadata: meta("web", { annotations }) };
  const refused = (old) =>
    rolloutRules.validate({ object, old, version: "v1alpha1" }, contextOf()).problems.map(({ field }) => field);
  expect([refused(undefined), refused(object)]).toEqual([["spec.rolloutID"], []]);
});

test.for([
  ["", 0],
  ["AdvancedDeployment=false", 1],
  ["AdvancedDeployment=false,MinReadySecondsStrategy=true", 0],
])("under gates '%s', a Deployment's Rollout gets %i warnings that nothing will move", ([gates, count]) => {
  const object = { ...rollout([1, "100%"]), metadata: meta("web") };
  const view = viewOf([], ({ path }) => ({ code: path.endsWith("/rollouts") ? 200 : 404, body: {} }));
  const { warnings } = rolloutRules.validate({ object, version: "v1beta1" }, contextOf({ view, gates }));
  expect(warnings.filter(({ message }) => message.includes("AdvancedDeployment"))).toHaveLength(count);
});

const CLONESET = { apiVersion: "apps.kruise.io/v1alpha1", kind: "CloneSet", name: "web" };

test.for([
  ["v1beta1", true, ["spec.strategy.canary.enableExtraWorkloadForCanary"]],
  ["v1beta1", false, []],
  ["v1alpha1", true, []],
])("a CloneSet's Rollout in %s, with the canary style %s, is warned of %j", ([version, asked, fields]) => {
  const canary = { ...rollout([1, "100%"]).spec.strategy.canary, enableExtraWorkloadForCanary: asked };
  const object = { metadata: meta("web"), spec: { workloadRef: CLONESET, strategy: { canary } } };
  const view = viewOf([], () => ({ code: 200, body: {} }));
  const { problems, warnings } = rolloutRules.validate({ object, version }, contextOf({ view }));
  expect([problems, warnings.map(({ field }) => field)]).toEqual([[], fields]);
});

test.for([
  [{ rollingStyle: "Canary" }, ["spec.releasePlan.rollingStyle"]],
  [{ enableExtraWorkloadForCanary: true }, ["spec.releasePlan.enableExtraWorkloadForCanary"]],
  [{ finalizingPolicy: "WaitResume" }, ["spec.releasePlan.finalizingPolicy"]],
  [{ rollingStyle: "Partition", finalizingPolicy: "Immediate" }, []],
])("a BatchRelease with %j is warned of %j, once, unless a Rollout writes it", ([releasePlan, fields]) => {
  const warned = (object, old) =>
    batchReleaseRules.validate({ object, old, version: "v1beta1" }, contextOf()).warnings.map(({ field }) => field);
  const alone = { metadata: meta("web"), spec: { workloadRef: CLONESET, releasePlan } };
  const owned = { ...alone, metadata: meta("web", { ownerReferences: [{ kind: "Rollout", controller: true }] }) };
  expect([warned(alone), warned(alone, alone), warned(owned)]).toEqual([fields, [], []]);
});
