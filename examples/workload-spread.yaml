# The fixed pool takes the first 4 pods and the elastic pool the rest. Scale-in empties the elastic pool first.
# The WorkloadSpread comes first, because it steers pods as they are created.
apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata:
  name: shop
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  subsets:
    - name: fixed
      maxReplicas: 4
      requiredNodeSelector:
        matchExpressions:
          - { key: example.com/pool, operator: DoesNotExist }
    - name: elastic
      requiredNodeSelector:
        matchExpressions:
          - { key: example.com/pool, operator: In, values: [elastic] }
      tolerations:
        - { key: example.com/pool, value: elastic, effect: NoSchedule }
      patch:
        metadata:
          labels: { example.com/billing: on-demand }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
