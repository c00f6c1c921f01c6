# In v1alpha1. zone-c takes one pod of the Deployment and half of the CloneSet; zone-b takes the rest.
apiVersion: apps.kruise.io/v1alpha1
kind: WorkloadSpread
metadata:
  name: front
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: front }
  subsets:
    - name: near
      maxReplicas: 1
      requiredNodeSelectorTerm:
        matchExpressions:
          - { key: topology.kubernetes.io/zone, operator: In, values: [zone-c] }
    - name: far
      requiredNodeSelectorTerm:
        matchExpressions:
          - { key: topology.kubernetes.io/zone, operator: In, values: [zone-b] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  replicas: 4
  selector:
    matchLabels: { app: front }
  template:
    metadata:
      labels: { app: front }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
---
apiVersion: apps.kruise.io/v1alpha1
kind: WorkloadSpread
metadata:
  name: back
spec:
  targetRef: { apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: back }
  subsets:
    - name: near
      maxReplicas: 50%
      requiredNodeSelectorTerm:
        matchExpressions:
          - { key: topology.kubernetes.io/zone, operator: In, values: [zone-c] }
    - name: far
      requiredNodeSelectorTerm:
        matchExpressions:
          - { key: topology.kubernetes.io/zone, operator: In, values: [zone-b] }
---
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: back
spec:
  replicas: 4
  selector:
    matchLabels: { app: back }
  template:
    metadata:
      labels: { app: back }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
