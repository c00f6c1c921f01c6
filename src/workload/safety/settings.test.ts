import { expect, test } from "vitest";
import { misspeltKind } from "./references.ts";
import { nearMisses } from "./settings.ts";

const PROTECT = "policy.kruise.io/delete-protection";
const PUB = "policy.kruise.io/generate-pub";
const PDB = "policy.kruise.io/generate-pdb";
const labelled = (labels) => ({ metadata: { labels } });
const annotated = (annotations) => ({ metadata: { annotations } });
const inPods = (template, own = {}) => ({ ...own, spec: { template } });

function found(object, name = "apps/Deployment") {
  const [group, kind] = name.split("/");
  return nearMisses({ group, kind }, object).map(({ field, message }) => `${field}: ${message}`);
}

test.for([
  [labelled({ [PROTECT]: "always" }), 'did you mean "Always"'],
  [labelled({ [PROTECT]: "cascade" }), 'did you mean "Cascading"'],
  [labelled({ [PROTECT]: "true" }), 'did you mean "Always"'],
  [labelled({ [PROTECT]: "Cascading" }), 'must be "Always", not "Cascading"', "/Service"],
  [labelled({ [PROTECT]: "Always" }), "on this kind (PersistentVolumeClaim)", "/PersistentVolumeClaim"],
  [labelled({ [PROTECT]: "Always" }), "on this kind (DaemonSet)", "apps/DaemonSet"],
  [annotated({ [PROTECT]: "Always" }), "belongs under labels"],
  [labelled({ "policy.kruise.io/disable-cascading-deletion": "yes" }), 'did you mean "true"'],
  [inPods(labelled({ [PROTECT]: "Always" })), "Deployment's own metadata.labels"],
  ...[
    "policy.kruise.io/deletion-protection",
    "policy.kruise.io/delete_protection",
    "policy.kruise.io/deleteProtection",
    "policy.krusie.io/delete-protection",
    "apps.kruise.io/delete-protection",
    "delete-protection",
  ].map((key) => [labelled({ [key]: "Always" }), `did you mean "${PROTECT}"`]),
  [annotated({ [PUB]: "True" }), 'did you mean "true"'],
  [annotated({ [PDB]: "true " }), 'did you mean "true"'],
  [annotated({ [PUB]: true }), "put it in quotes"],
  [labelled({ [PUB]: "true" }), "belongs under annotations"],
  [inPods(annotated({ [PUB]: "true" })), "Deployment's own metadata.annotations"],
  [annotated({ "policy.kruise.io/genrate-pdb": "true" }), `did you mean "${PDB}"`],
  [annotated({ [PUB]: "true", [`${PUB}-maxUnavailable`]: "twenty" }), 'such as "2" or "20%", not "twenty"'],
  [annotated({ [PUB]: "true", [`${PUB}-maxUnavailable`]: "20 %" }), 'did you mean "20%"'],
  [annotated({ [PUB]: "true", [`${PUB}-maxUnavailable`]: "" }), "must be an integer"],
  [annotated({ [PUB]: "true", [`${PUB}-max-unavailable`]: "0" }), `did you mean "${PUB}-maxUnavailable"`],
  [annotated({ [PUB]: "true", [`${PDB}-maxUnavailable`]: "2" }), `needs the annotation ${PDB}`],
  [annotated({ [PDB]: "true" }), "on this kind", "apps.kruise.io/DaemonSet"],
  [annotated({ [PUB]: "true" }), "on this kind", "apps.kruise.io/UnitedDeployment"],
  [
    inPods({ cloneSetTemplate: annotated({ [PUB]: "yes" }) }),
    "spec.template.cloneSetTemplate.metadata.annotations",
    "apps.kruise.io/UnitedDeployment",
  ],
  [
    annotated({ "pub.kruise.io/pub-protect-operations": "DELETE" }),
    'did you mean "kruise.io/pub-protect-operations"',
    "policy.kruise.io/PodUnavailableBudget",
  ],
])("%j is named", ([object, expected, kind]) => {
  expect(found(object, kind)).toEqual([expect.stringContaining(expected)]);
});

test.for([
  [labelled({ [PROTECT]: "Cascading" })],
  [labelled({ [PROTECT]: "false" })],
  [annotated({ [PUB]: "false", [`${PUB}-maxUnavailable`]: "20%" })],
  [annotated({ [PUB]: "true" }), "apps/ReplicaSet"],
  [inPods(labelled({ [PROTECT]: "Always" }), labelled({ [PROTECT]: "Always" }))],
  [labelled({ "policy.kruise.io/generated": "true" }), "policy/PodDisruptionBudget"],
  [labelled({ "example.com/delete-protection": "Always", "delete-protection": "enabled" })],
  [{ metadata: { labels: [1], annotations: { [PUB]: null } }, spec: 3 }],
])("%j passes", ([object, kind]) => expect(found(object, kind)).toEqual([]));

test("an object gets ten findings at most", () => {
  const keys = Array.from({ length: 5000 }, (_, i) => [`a${i}.kruise.io/generate-pub`, "true"]);
  expect(found(annotated(Object.fromEntries(keys)))).toHaveLength(10);
});

test.for([
  ["app/v1", "Deployment", "apps/v1"],
  ["v1", "StatefulSet", "apps/v1"],
  ["apps/v1", "deployment", "Deployment"],
  ["apps/v1", "CloneSet", "apps.kruise.io/v1beta1"],
  ["apps.kruise.oi/v1beta1", "StatefulSet", "apps.kruise.io/v1beta1"],
  ["apps.kruise.io/v1alpha1", "Cloneset", "CloneSet"],
  ["apps.kruise.io", "CloneSet", undefined],
  ["argoproj.io/v1alpha1", "Rollout", undefined],
  ["apps.example.com/v1", "StatefulSet", undefined],
  ["game.kruise.io/v1alpha1", "GameServerSet", undefined],
])("a reference to %s %s suggests %s", ([apiVersion, kind, meant]) => {
  const problems = misspeltKind({ field: "spec.targetRef", apiVersion, kind, name: "web" });
  expect(problems.map(({ message }) => /did you mean "(.*)"/.exec(message)[1])).toEqual(meant ? [meant] : []);
});
