# The Deployment cannot be deleted while it has pods, nor the Service while it has its label.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    policy.kruise.io/delete-protection: Cascading
spec:
  replicas: 2
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: nginx:1.27
---
apiVersion: v1
kind: Service
metadata:
  name: web
  labels:
    policy.kruise.io/delete-protection: Always
spec:
  selector: { app: web }
  ports:
    - port: 80
