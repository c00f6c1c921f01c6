# Four numbered pods, each with its own claim, updated in place two at a time. Ordinal 1 is left out.
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 4
  reserveOrdinals: [1]
  serviceName: db
  podManagementPolicy: Parallel
  scaleStrategy:
    maxUnavailable: 50%
  updateStrategy:
    rollingUpdate:
      podUpdatePolicy: InPlaceIfPossible
      maxUnavailable: 2
  selector:
    matchLabels:
      app: db
  template:
    metadata:
      labels:
        app: db
    spec:
      readinessGates:
        - conditionType: InPlaceUpdateReady
      containers:
        - name: db
          image: redis:7.2
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
