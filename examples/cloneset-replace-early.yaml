# A pod that waits at the preDelete hook is replaced at once, without waiting for it to go.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: worker
  labels:
    apps.kruise.io/cloneset-scaling-exclude-preparing-delete: "true"
spec:
  replicas: 2
  lifecycle:
    preDelete:
      labelsHandler: { example.com/busy: "true" }
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker, example.com/busy: "true" }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
