# One CloneSet in each of three zones. Zone a takes 1 pod, zone b half of all pods, and zone c the rest.
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata:
  name: shop
spec:
  replicas: 6
  selector:
    matchLabels: { app: shop }
  template:
    cloneSetTemplate:
      metadata:
        labels: { app: shop }
      spec:
        selector:
          matchLabels: { app: shop }
        updateStrategy:
          rollingUpdate: { podUpdatePolicy: InPlaceIfPossible }
        template:
          metadata:
            labels: { app: shop }
          spec:
            containers:
              - { name: app, image: nginx:1.27 }
  topology:
    subsets:
      - name: a
        replicas: 1
        nodeSelectorTerm:
          matchExpressions:
            - { key: topology.kubernetes.io/zone, operator: In, values: [zone-a] }
      - name: b
        replicas: 50%
        nodeSelectorTerm:
          matchExpressions:
            - { key: topology.kubernetes.io/zone, operator: In, values: [zone-b] }
      - name: c
        nodeSelectorTerm:
          matchExpressions:
            - { key: topology.kubernetes.io/zone, operator: In, values: [zone-c] }
        patch:
          spec:
            containers:
              - name: app
                env: [{ name: CACHE, value: remote }]
