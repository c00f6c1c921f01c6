# Runs a check inside two of the three pods, one after the other, without restarting them.
apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: app
          image: nginx:1.27
---
apiVersion: apps.kruise.io/v1alpha1
kind: EphemeralJob
metadata:
  name: inspect
spec:
  selector:
    matchLabels: { app: web }
  replicas: 2
  parallelism: 1
  template:
    ephemeralContainers:
      - name: inspect
        image: busybox:1.37
        targetContainerName: app # shares that container's processes
        command: [sh, -c, "ps; sleep 2"]
