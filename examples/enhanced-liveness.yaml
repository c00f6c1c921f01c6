# A failing liveness probe restarts at most two of these pods at a time. It needs the gate EnhancedLivenessProbe.
apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: catalog
spec:
  replicas: 4
  selector:
    matchLabels:
      app: catalog
  template:
    metadata:
      labels:
        app: catalog
      annotations:
        apps.kruise.io/using-enhanced-liveness: "true"
    spec:
      containers:
        - name: app
          image: nginx:1.27
          ports:
            - name: http
              containerPort: 80
          livenessProbe:
            httpGet:
              path: /
              port: http
            periodSeconds: 2
---
apiVersion: policy.kruise.io/v1alpha1
kind: PodUnavailableBudget
metadata:
  name: catalog
spec:
  targetRef:
    apiVersion: apps.kruise.io/v1beta1
    kind: CloneSet
    name: catalog
  maxUnavailable: 2
