# A hundred pods, of which at most ten are starting at any time.
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata:
  name: shard
spec:
  replicas: 100
  podManagementPolicy: Parallel
  scaleStrategy:
    maxUnavailable: 10%
  selector:
    matchLabels: { app: shard }
  template:
    metadata:
      labels: { app: shard }
    spec:
      containers:
        - { name: app, image: redis:7.2 }
