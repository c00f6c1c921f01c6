import { expect, test } from "vitest";
import { jsonCopy } from "../../kube/json.ts";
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
