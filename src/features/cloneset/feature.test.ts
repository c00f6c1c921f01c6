import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { controllerReference } from "#kube/resource";
import { podSource } from "#workload/pod/pod";
import { meta, podOf } from "../../../test/support/unit/plans.ts";
import { cloneSet } from "./feature.ts";

const objections = (pod) =>
  cloneSet.removal.underWay.filter(({ source }) => source === podSource).flatMap((work) => work.describe(pod) ?? []);
const unopened = (pod) => ({ ...pod, status: { ...pod.status, conditions: [] } });

test("an uninstall waits for a new pod of a set, which could never become ready without a manager", () => {
  const ownerReferences = [controllerReference(CLONESETS, { metadata: meta("web") })];
  expect(objections(unopened(podOf("web-a", { ownerReferences })))).toEqual(["waits for its readiness gates to open"]);
  expect(objections(podOf("web-a", { ownerReferences, ready: false }))).toEqual([]);
  expect(objections(unopened(podOf("web-a", { ownerReferences, phase: "Failed" })))).toEqual([]);
  expect(objections(unopened(podOf("other")))).toEqual([]);
});
