# The short forms: exec as a string, and the condition type among a policy's annotations.
apiVersion: apps.kruise.io/v1alpha1
kind: PodProbeMarker
metadata:
  name: queue
spec:
  selector:
    matchLabels: { app: queue }
  probes:
    - name: Drained
      containerName: app
      probe:
        exec: /opt/queue/drained.sh
        initialDelaySeconds: 1
        timeoutSeconds: 5
        periodSeconds: 1
        successThreshold: 1
        failureThreshold: 2
      markerPolicy:
        - state: Succeeded
          labels: { example.com/drained: "true" }
          annotations:
            controller.kubernetes.io/pod-deletion-cost: "-50"
        - state: Failed
          labels: { example.com/drained: "false" }
          annotations:
            controller.kubernetes.io/pod-deletion-cost: "50"
            podConditionType: example.com/drained
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queue
spec:
  replicas: 1
  selector:
    matchLabels: { app: queue }
  template:
    metadata:
      labels: { app: queue }
    spec:
      containers:
        - { name: app, image: registry.example.com/queue:1.0 }
