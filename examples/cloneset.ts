// Prints a manifest for `kubectl apply -f -` or `trimtab plan -f -`.
import type { CloneSet } from "trimtab/api";

const labels = { app: "web" };

const web: CloneSet = {
  apiVersion: "apps.kruise.io/v1beta1",
  kind: "CloneSet",
  metadata: { name: "web" },
  spec: {
    replicas: 3,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: { containers: [{ name: "app", image: "nginx:1.27", resources: { limits: { cpu: 1, memory: "128Mi" } } }] },
    },
    updateStrategy: { rollingUpdate: { podUpdatePolicy: "InPlaceIfPossible", maxUnavailable: "25%" } },
  },
};

console.log(JSON.stringify(web));
