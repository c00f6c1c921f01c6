# One pod on each node, updated in place one node at a time. The partition keeps one node on the old image.
apiVersion: apps.kruise.io/v1beta1
kind: DaemonSet
metadata:
  name: agent
spec:
  updateStrategy:
    rollingUpdate:
      rollingUpdateType: InPlaceIfPossible
      maxUnavailable: 1
      partition: 1
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
    spec:
      containers:
        - name: agent
          image: fluent/fluent-bit:3.1
