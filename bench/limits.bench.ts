import { expect, test } from "vitest";
import { BUDGETS } from "#api/budget/schema";
import { CLONESETS } from "#api/cloneset/schema";
import { VIRTUAL_APPS } from "#api/mesh/virtual-app";
import { WORKLOAD_SPREADS } from "#api/workload-spread/schema";
import { recordOf } from "#sandbox/processes";
import { eventually } from "../test/support/cluster.ts";
import { onBed, template } from "./support/bed.ts";
import { cpuSeconds, mebibytes, report, round } from "./support/process.ts";

const OBJECTS = 20;
const range = (length, item) => Array.from({ length }, (_, i) => item(i));
const selector = (app) => ({ matchLabels: { app } });

/** Each has a kind, a usual size, and the spec of that size. */
const INPUTS = {
  "selector terms": [
    BUDGETS,
    10,
    (name, size) => ({
      selector: {
        ...selector(name),
        matchExpressions: range(size, (i) => ({ key: `k${i}`, operator: "DoesNotExist" })),
      },
      maxUnavailable: 1,
    }),
  ],
  "compiled instructions": [
    VIRTUAL_APPS,
    1000,
    (name, size) => ({
      selector: selector(name),
      route: { globalLimits: range(size / 200, (i) => ({ namespaceRegex: `${name}${i}[a-z]{190}` })) },
    }),
  ],
  "containers in a template": [
    CLONESETS,
    5,
    (name, size) => {
      const { metadata, spec } = template(name, "web:v1");
      const containers = range(size, (i) => ({ ...spec.containers[0], name: `c${i}`, ports: undefined }));
      return { replicas: 1, selector: selector(name), template: { metadata, spec: { ...spec, containers } } };
    },
  ],
  subsets: [
    WORKLOAD_SPREADS,
    5,
    (name, size) => ({
      targetRef: { apiVersion: "apps/v1", kind: "Deployment", name },
      subsets: range(size, (i) => ({ name: `s${i}`, maxReplicas: 10 })),
    }),
  ],
};

test.for(Object.keys(INPUTS).flatMap((input) => [1, 10].map((times) => [input, times])))(
  "%s, times %i",
  ([input, times]) =>
    onBed(async ({ ns }) => {
      const [resource, usual, specOf] = INPUTS[input];
      const { pid } = recordOf(ns.layout, "manager");
      const [cpu, waits] = [cpuSeconds(pid), []];
      for (const name of range(OBJECTS, (i) => `web-${i}`)) {
        const started = performance.now();
        await ns.create(resource, { metadata: { name }, spec: specOf(name, usual * times) });
        waits.push(performance.now() - started);
      }
      await eventually(async () =>
        expect((await ns.list(resource)).filter(({ status }) => status)).toHaveLength(OBJECTS),
      );
      const medianMs = Math.round(waits.sort((a, b) => a - b)[OBJECTS / 2]);
      report({
        input,
        size: usual * times,
        medianMs,
        cpuSeconds: round(cpuSeconds(pid) - cpu),
        peakMiB: mebibytes(pid),
      });
    }),
);
