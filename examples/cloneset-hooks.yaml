# Before a pod is updated or deleted, it leaves its Services and waits until your controller removes the label.
apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels:
      app: gateway
  lifecycle:
    inPlaceUpdate:
      markPodNotReady: true
      labelsHandler:
        example.com/registered: "true"
    preDelete:
      markPodNotReady: true
      labelsHandler:
        example.com/registered: "true"
  updateStrategy:
    rollingUpdate:
      podUpdatePolicy: InPlaceIfPossible
  template:
    metadata:
      labels:
        app: gateway
        example.com/registered: "true"
    spec:
      containers:
        - name: app
          image: nginx:1.26
