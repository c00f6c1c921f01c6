import { expect } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { DEPLOYMENTS, resource, STATEFUL_SETS } from "#kube/resource";
import { clusterTest, eventually, names } from "../../support/cluster.ts";
import { cloneSet } from "../../support/kinds/cloneset.ts";
import { budget, budgetReaches, deployed, deployment, target, tryDelete } from "../../support/kinds/protection.ts";

const test = clusterTest.concurrent;
const pdbsOf = ({ server }) =>
  resource(server.minor < 21 ? "policy/v1beta1" : "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
const [PUB, PDB] = ["policy.kruise.io/generate-pub", "policy.kruise.io/generate-pdb"];
const NAME = "web-deployment";

const annotate = (ns, annotations) => ns.patch(DEPLOYMENTS, "web", { metadata: { annotations } });
const only = (ns, of, expected) => eventually(async () => expect(names(await ns.list(of))).toEqual(expected));

function specReaches(ns, of, spec, name = NAME) {
  return eventually(async () => {
    const found = await ns.get(of, name);
    expect(found?.spec).toEqual(spec);
    return found;
  });
}

test("generated budgets follow the workload, are repaired, and go with their annotations", async ({ ns }) => {
  const annotations = { [PUB]: "true", [`${PUB}-maxUnavailable`]: "20%", [PDB]: "true" };
  await ns.create(DEPLOYMENTS, deployment({ replicas: 1, annotations }));
  const selector = { matchLabels: { app: "web" } };
  const first = await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: "20%" });
  await specReaches(ns, pdbsOf(ns), { selector, maxUnavailable: "25%" });
  expect(first.metadata.ownerReferences).toMatchObject([
    { kind: "Deployment", controller: true, blockOwnerDeletion: false },
  ]);
  await budgetReaches(ns, { totalReplicas: 1 }, NAME);
  await ns.event("BudgetGenerated");

  await ns.patch(BUDGETS, NAME, { spec: { maxUnavailable: null, minAvailable: 1, protectTotalReplicas: 9 } });
  await ns.patch(pdbsOf(ns), NAME, { spec: { selector: { matchLabels: { other: "label" } } } });
  await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: "20%", protectTotalReplicas: 9 });
  await specReaches(ns, pdbsOf(ns), { selector, maxUnavailable: "25%" });
  await annotate(ns, { [`${PUB}-maxUnavailable`]: "lots" });
  await ns.event("InvalidBudgetAnnotation", '"lots"');
  expect((await ns.get(BUDGETS, NAME)).spec.maxUnavailable).toBe("20%");
  await tryDelete(ns, first, BUDGETS);
  await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: "25%" });
  await annotate(ns, { [`${PUB}-maxUnavailable`]: "0" });
  await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: 0 });
  await ns.event("BudgetBlocksDisruption");

  await annotate(ns, { [PUB]: "false" });
  await only(ns, BUDGETS, []);
  await ns.event("BudgetRemoved");
  await tryDelete(ns, await ns.get(DEPLOYMENTS, "web"), DEPLOYMENTS, { propagationPolicy: "Orphan" });
  await only(ns, pdbsOf(ns), []);
});

test("a Recreate Deployment still rolls out under its budget", async ({ ns }) => {
  await deployed(ns, { replicas: 3, annotations: { [PUB]: "true" }, strategy: { type: "Recreate" } });
  await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: 1, protectOperations: ["EVICT", "UPDATE"] });
  await ns.kubectl(["set", "image", "deployment/web", "app=web:v2"]);
  await ns.kubectl(["rollout", "status", "deployment/web", "--timeout=80s"]);
});

test("StatefulSets and CloneSets get budgets too, and of two that overlap only the older gets a PDB", async ({
  ns,
}) => {
  const metadata = { name: "web", annotations: { [PUB]: "true", [PDB]: "true" } };
  await ns.create(CLONESETS, { ...cloneSet({ replicas: 0, rolling: { maxUnavailable: 0, maxSurge: 1 } }), metadata });
  await ns.create(STATEFUL_SETS, { metadata, spec: deployment({ replicas: 0 }).spec });
  await specReaches(
    ns,
    BUDGETS,
    { ...target("CloneSet", "apps.kruise.io/v1beta1"), maxUnavailable: 1 },
    "web-cloneset",
  );
  await specReaches(ns, BUDGETS, { ...target("StatefulSet"), maxUnavailable: 1 }, "web-statefulset");
  await ns.event("BudgetSkipped", "web-cloneset");
  await only(ns, pdbsOf(ns), ["web-cloneset"]);
});

test("the user's budget wins while it exists, and a budget without the label is the user's", async ({ ns }) => {
  await deployed(ns, { annotations: { [PUB]: "true" } });
  await only(ns, BUDGETS, [NAME]);
  const mine = await ns.create(BUDGETS, budget({ ...target(), maxUnavailable: 0 }, "mine"));
  await only(ns, BUDGETS, ["mine"]);
  const links = async () => (await ns.pods()).map(({ metadata }) => metadata.annotations["kruise.io/related-pub"]);
  await eventually(async () => expect(await links()).toEqual(["mine", "mine"]));
  await ns.event("BudgetSkipped", "mine");
  await tryDelete(ns, mine, BUDGETS);
  await only(ns, BUDGETS, [NAME]);

  await ns.patch(BUDGETS, NAME, { metadata: { labels: null }, spec: { maxUnavailable: 2 } });
  await eventually(async () => expect((await ns.get(BUDGETS, NAME)).metadata.ownerReferences).toBeUndefined());
  await ns.create(pdbsOf(ns), {
    metadata: { name: NAME },
    spec: { selector: { matchLabels: { app: "db" } }, minAvailable: 1 },
  });
  await annotate(ns, { [PUB]: null, [PDB]: "true" });
  await ns.event("BudgetNotGenerated", "another object has that name");
  await specReaches(ns, BUDGETS, { ...target(), maxUnavailable: 2 });
  expect((await ns.get(pdbsOf(ns), NAME)).metadata.generation).toBe(1);
});
