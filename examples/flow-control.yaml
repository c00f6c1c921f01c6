# Applies to the whole cluster. Read docs/flow-control.md for what that means while the manager is down.
apiVersion: policy.kruise.io/v1alpha1
kind: PodDeletionFlowControl
metadata:
  name: cluster
spec:
  limitRules:
    - { interval: 10m, limit: 100 }
    - { interval: 1h, limit: 500 }
    - { interval: 24h, limit: 5000 }
  whiteListSelector:
    matchLabels: { example.com/disposable: "true" }
