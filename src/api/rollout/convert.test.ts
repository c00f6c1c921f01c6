import { expect, test } from "vitest";
import { jsonCopy } from "#kube/json";
import { fromV1alpha1, toV1alpha1 } from "./convert.ts";

const workloadRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };

test.for([
  {
    canary: {
      steps: [
        { replicas: 1, pause: { duration: 5 } },
        { replicas: "50%", traffic: "20%" },
      ],
      failureThreshold: 1,
    },
    paused: true,
  },
  {
    canary: {
      steps: [{ replicas: 1, matches: [{ path: { value: "/beta" } }] }],
      enableExtraWorkloadForCanary: true,
      disableGenerateCanaryService: true,
    },
  },
  { blueGreen: { steps: [{ replicas: "100%", traffic: "0%" }] } },
])("%j survives a trip through v1alpha1", (strategy) => {
  const stored = { metadata: { name: "web" }, spec: { workloadRef, disabled: false, strategy } };
  expect(jsonCopy(fromV1alpha1(jsonCopy(toV1alpha1(stored))))).toEqual(stored);
});

test("a malformed note of v1beta1's fields is dropped, so that the object can still be read", () => {
  const metadata = { name: "web", annotations: { "trimtab.io/v1beta1-fields": '{"matches":{"0":0}}' } };
  const stored = fromV1alpha1({ metadata, spec: { strategy: { canary: { steps: [{ replicas: 1 }] } } } });
  expect(toV1alpha1(stored).spec.strategy.canary.steps).toEqual([{ replicas: 1 }]);
});
