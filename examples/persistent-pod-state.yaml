# Each pod of the StatefulSet must come back to its zone, and prefers its node.
apiVersion: apps.kruise.io/v1beta1
kind: PersistentPodState
metadata:
  name: db
spec:
  targetRef: { apiVersion: apps/v1, kind: StatefulSet, name: db }
  requiredPersistentTopology:
    keys: [topology.kubernetes.io/zone]
  preferredPersistentTopology:
    - weight: 100
      preference:
        keys: [kubernetes.io/hostname]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  replicas: 3
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
    spec:
      containers:
        - name: db
          image: postgres:17
---
# The same by annotations: this one gets a PersistentPodState of its own name.
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata:
  name: cache
  annotations:
    kruise.io/auto-generate-persistent-pod-state: "true"
    kruise.io/required-persistent-topology: topology.kubernetes.io/zone
    kruise.io/preferred-persistent-topology: kubernetes.io/hostname
spec:
  serviceName: cache
  replicas: 2
  selector:
    matchLabels: { app: cache }
  template:
    metadata:
      labels: { app: cache }
    spec:
      containers:
        - name: cache
          image: redis:7
