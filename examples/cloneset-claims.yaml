# Each pod has its own volume. In v1alpha1 a pod that someone deletes comes back with the same name and claim.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels:
      app: cache
  updateStrategy:
    type: InPlaceIfPossible
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
        - name: redis
          image: redis:7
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
