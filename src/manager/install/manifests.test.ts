import { expect, test } from "vitest";
import { parseGates } from "#api/gates";
import { FEATURES } from "../features.ts";
import { manifests } from "./manifests.ts";

test.for([
  ["", ["get"]],
  ["AllBeta=true,ResourceDistributionGate=false", ["get"]],
  ["ResourceDistributionGate=true", ["create", "delete", "get", "list", "patch", "watch"]],
])("under the gates %j, the cluster roles allow %j on Secrets", ([gates, verbs]) => {
  const rules = manifests(FEATURES, "kruise-system", undefined, parseGates(gates))
    .filter(({ kind }) => kind === "ClusterRole")
    .flatMap((role) => role.rules);
  const allowed = rules.flatMap((rule) => (rule.resources.includes("secrets") ? rule.verbs : []));
  expect(new Set(allowed)).toEqual(new Set(verbs));
});
