# One of these five pods may be down. The target's apiVersion may be a bare group.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: search
spec:
  replicas: 5
  selector:
    matchLabels: { app: search }
  template:
    metadata:
      labels: { app: search }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
---
apiVersion: policy.kruise.io/v1alpha1
kind: PodUnavailableBudget
metadata:
  name: search
spec:
  targetRef: { apiVersion: apps.kruise.io, kind: CloneSet, name: search }
  maxUnavailable: 20%
