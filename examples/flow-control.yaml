# Applies to the whole cluster. Read docs/flow-control.md for what that means while the manager is down.
apiVersion: policy.kruise.io/v1alpha1
kind: PodDeletionFlowControl
metadata:
  name: cluster
spec:
  limitRules:
    - { interval: 15m, limit: 20 }
    - { interval: 2h, limit: 100 }
    - { interval: 48h, limit: 1000 }
  whiteListSelector:
    matchExpressions:
      - { key: example.com/disposable, operator: In, values: ["true"] }
