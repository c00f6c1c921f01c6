# Pods labelled track=canary look after the namespaces labelled stage=test. The other pods look after the rest.
apiVersion: ctrlmesh.kruise.io/v1alpha1
kind: VirtualApp
metadata:
  name: operator
spec:
  selector:
    matchLabels: { app: operator }
  configuration:
    controller:
      leaderElectionName: operator
  route:
    subRules:
      - name: test-namespaces
        match:
          - namespaceSelector:
              matchLabels: { stage: test }
    subsetPublicResources:
      - { apiGroups: [""], resources: [nodes, namespaces] }
  subsets:
    - name: canary
      labels: { track: canary }
      routeRules: [test-namespaces]
---
# The canary may not delete claims, and may write 20 times a second.
apiVersion: ctrlmesh.kruise.io/v1alpha1
kind: TrafficPolicy
metadata:
  name: careful-canary
spec:
  targetVirtualApps:
    - { name: operator, specificSubsets: [canary] }
  circuitBreaking:
    apiServer:
      resourceRules:
        - verbs: [delete, deletecollection]
          apiGroups: [""]
          resources: [persistentvolumeclaims]
          namespaces: ["*"]
  rateLimiting:
    ratePolicies:
      - rules:
          resourceRules:
            - { verbs: [create, update, patch, delete], apiGroups: ["*"], resources: ["*"], namespaces: ["*"] }
        bucket: { qps: 20, burst: 40 }
