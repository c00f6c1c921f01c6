# Two shards of Trimtab's CloneSet controller. Give the installed manager --skip-controllers=cloneset-controller,
# and apply this in the namespace kruise-shards, with your own image.
apiVersion: ctrlmesh.kruise.io/v1alpha1
kind: VirtualApp
metadata:
  name: trimtab
spec:
  selector:
    matchLabels: { app: trimtab-shard }
  configuration:
    controller:
      leaderElectionName: trimtab-shard
  route:
    subRules:
      - name: second
        match:
          - namespaceSelector:
              matchLabels: { trimtab-shard: second }
    subsetPublicResources:
      - { apiGroups: [""], resources: [nodes, namespaces, persistentvolumes] }
      - { apiGroups: [storage.k8s.io], resources: [storageclasses] }
      - { apiGroups: [coordination.k8s.io], resources: [leases] }
  subsets:
    - name: second
      labels: { shard: second }
      routeRules: [second]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-shard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-shard
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kruise-manager-role }
subjects:
  - { kind: ServiceAccount, name: trimtab-shard, namespace: kruise-shards }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-shard
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-shard
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-shard }
subjects:
  - { kind: ServiceAccount, name: trimtab-shard }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-shard-first
spec:
  replicas: 1
  selector:
    matchLabels: { app: trimtab-shard, shard: first }
  template:
    metadata:
      labels: { app: trimtab-shard, shard: first }
    spec:
      serviceAccountName: trimtab-shard
      containers:
        - name: manager
          image: registry.example.com/trimtab:0.1.0
          args:
            - manager
            - --only-controllers=cloneset-controller
            - --leader-election-namespace=kruise-shards
            - --leader-election-id=trimtab-shard
          readinessProbe:
            httpGet: { path: /readyz, port: 8000 }
            periodSeconds: 2
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-shard-second
spec:
  replicas: 1
  selector:
    matchLabels: { app: trimtab-shard, shard: second }
  template:
    metadata:
      labels: { app: trimtab-shard, shard: second }
    spec:
      serviceAccountName: trimtab-shard
      containers:
        - name: manager
          image: registry.example.com/trimtab:0.1.0
          args:
            - manager
            - --only-controllers=cloneset-controller
            - --leader-election-namespace=kruise-shards
            - --leader-election-id=trimtab-shard
          readinessProbe:
            httpGet: { path: /readyz, port: 8000 }
            periodSeconds: 2
