# A budget written under apps.kruise.io. Trimtab makes a real one for it, which lets two of the four pods be down.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 4
  selector:
    matchLabels: { app: checkout }
  template:
    metadata:
      labels: { app: checkout }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
---
apiVersion: apps.kruise.io/v1alpha1
kind: PodUnavailableBudget
metadata:
  name: checkout
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: checkout }
  maxUnavailable: 50%
