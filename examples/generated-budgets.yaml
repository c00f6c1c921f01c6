# Gets a PodUnavailableBudget of 20%, and a PodDisruptionBudget of its strategy's 25%.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    policy.kruise.io/generate-pub: "true"
    policy.kruise.io/generate-pub-maxUnavailable: 20%
    policy.kruise.io/generate-pdb: "true"
spec:
  replicas: 5
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 25%, maxSurge: 1 }
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx:1.27
