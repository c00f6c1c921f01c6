import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonCopy } from "#kube/json";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";
import { withSpecDefaults } from "./defaults.ts";
import { reconcileMirrors } from "./mirrored.ts";

const LABEL = "apps.kruise.io/cloneset-scaling-exclude-preparing-delete";
const some = (fields) => fc.record(fields, { requiredKeys: [] });
const amount = fc.oneof(fc.nat(9), fc.constant("25%"));
const rollingUpdate = some({
  podUpdatePolicy: fc.constantFrom("ReCreate", "InPlaceIfPossible", "InPlaceOnly"),
  partition: amount,
  maxSurge: amount,
  paused: fc.boolean(),
  scatterStrategy: fc.constant([{ key: "a", value: "b" }]),
  inPlaceUpdateStrategy: some({
    gracePeriodSeconds: fc.nat(9),
    imagePreDownloadParallelism: fc.nat(9),
    imagePreDownloadTimeoutSeconds: fc.nat(9),
  }),
}).filter((fields) => Object.keys(fields).length > 0);
const spec = some({
  updateStrategy: some({ type: fc.constantFrom("RollingUpdate", "OnDelete"), rollingUpdate }),
  scaleStrategy: some({
    enablePVCReuse: fc.boolean(),
    excludePreparingDelete: fc.constant(true),
    maxUnavailable: amount,
  }),
});

test("every admitted v1beta1 spec survives a trip through v1alpha1", () => {
  const property = fc.property(spec, (written) => {
    const stored = jsonCopy({ metadata: { name: "web" }, spec: withSpecDefaults(written) });
    const alpha = jsonCopy(toV1alpha1(stored));
    expect(jsonCopy(fromV1alpha1(alpha))).toEqual(stored);
    expect(jsonCopy(toV1alpha1(fromV1alpha1(alpha)))).toEqual(alpha);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.for([
  ["adding the label sets the field", [undefined, undefined], ["true", undefined], ["true", true]],
  ["removing the label clears the field", ["true", true], [undefined, true], [undefined, undefined]],
  ["clearing the field removes the label", ["true", true], ["true", false], [undefined, false]],
  ["setting the field needs no label", [undefined, undefined], [undefined, true], [undefined, true]],
  ["replacing with a manifest that has only the label keeps it", ["true", true], ["true", undefined], ["true", true]],
])("%s", ([, old, written, expected]) => {
  const set = ([label, field]) => ({
    metadata: { labels: label && { [LABEL]: label } },
    spec: { scaleStrategy: { excludePreparingDelete: field } },
  });
  expect(reconcileMirrors(set(written), set(old))).toEqual(set(expected));
});
