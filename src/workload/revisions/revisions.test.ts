import { expect, test } from "vitest";
import { CLONESETS } from "#api/cloneset/schema";
import { withTemplateDefaults } from "#api/template-defaults";
import { kubeletHash } from "#kube/hash";
import { REVISIONS } from "#kube/resource";
import { meta, viewOf } from "../../../test/support/unit/plans.ts";
import { meaningOf } from "../templates/canonical-form.ts";
import { hashClaimTemplates } from "../templates/claim-templates.ts";
import { hashRevision, planHistory, revisionData } from "./revisions.ts";

const template = (container = {}, pod = {}) => ({
  metadata: { labels: { app: "sample" } },
  spec: { containers: [{ name: "nginx", image: "nginx:alpine", ...container }], ...pod },
});
const workload = (from, status) => ({
  metadata: meta("web"),
  spec: { selector: { matchLabels: { app: "sample" } }, template: from },
  status,
});
const stored = (name, revision, from) => ({
  metadata: meta(name, { labels: { app: "sample" } }),
  revision,
  data: revisionData(from),
});
const history = (set, ...revisions) => planHistory(viewOf([[REVISIONS, revisions]]), CLONESETS, set);

test.for([
  ["nginx:alpine", "d4d4fb5bd"],
  ["nginx:mainline", "56dfb978d4"],
])("%s gets the name that OpenKruise gives it", ([image, hash]) => {
  expect(hashRevision(revisionData(withTemplateDefaults(template({ image }), { pullPolicy: true })), 0)).toBe(hash);
});

test("claim templates hash in Go's field order", () => {
  expect(kubeletHash('{"image":"nginx:alpine","name":"nginx"}')).toBe(1_281_589_684);
  const spec = { storageClassName: "", resources: { requests: { storage: "1024Mi" } }, accessModes: ["ReadWriteOnce"] };
  const json =
    '[{"metadata":{"name":"data","creationTimestamp":null},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}},"storageClassName":""},"status":{}}]';
  expect(hashClaimTemplates([{ metadata: { name: "data", labels: { a: "b" } }, spec }])).toBe(
    String(kubeletHash(json)),
  );
});

test.for([
  [true, { resources: { limits: { cpu: 0.5 } } }, { resources: { limits: { cpu: "500m" }, requests: {} } }, {}, {}],
  [true, { env: [{ name: "A", value: "" }], args: [], tty: false }, { env: [{ name: "A" }] }, {}, {}],
  [true, {}, {}, { dnsPolicy: "ClusterFirst", hostNetwork: false, volumes: null }, {}],
  [false, {}, {}, { automountServiceAccountToken: false }, {}],
  [false, {}, {}, { terminationGracePeriodSeconds: 0 }, {}],
  [false, {}, {}, { nodeSelector: { pool: "" } }, {}],
  [false, { securityContext: { runAsUser: 0 } }, { securityContext: {} }, {}, {}],
  [false, { args: [""] }, {}, {}, {}],
])("same meaning is %s for %j, %j, %j, %j", ([same, a, b, podA, podB]) => {
  expect(meaningOf(template(a, podA)).text === meaningOf(template(b, podB)).text).toBe(same);
});

test("going back to a template reuses its revision and renumbers it", () => {
  const { update, actions } = history(
    workload(template()),
    stored("web-a", 1, template()),
    stored("web-b", 2, template({ image: "x" })),
  );
  expect([update.name, actions[0].writes[0].patch.revision]).toEqual(["web-a", 3]);
});

test("a name that holds other data raises the collision count", () => {
  const { name } = history(workload(template())).update;
  const next = history(workload(template()), stored(name, 1, template({ image: "x" })));
  expect([next.collisionCount, next.update.name === name, next.recorded]).toEqual([1, false, false]);
});

test("a field that a revision lacks is a change, unless status says that it was made from this generation", () => {
  const [richer, revision] = [template({ workingDir: "/srv" }), stored("web-a", 1, template())];
  expect(history(workload(richer, { observedGeneration: 0, updateRevision: "web-a" }), revision).recorded).toBe(false);
  expect(history(workload(richer, { observedGeneration: 1, updateRevision: "web-a" }), revision).update.name).toBe(
    "web-a",
  );
});
