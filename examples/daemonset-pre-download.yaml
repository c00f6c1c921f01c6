# With the PreDownloadImageForDaemonSetUpdate gate, a new image is pulled on two nodes at a time. Resume the update afterwards.
apiVersion: apps.kruise.io/v1alpha1
kind: DaemonSet
metadata:
  name: exporter
  annotations:
    apps.kruise.io/image-predownload-parallelism: "2"
spec:
  updateStrategy:
    rollingUpdate: { paused: true }
  selector:
    matchLabels: { app: exporter }
  template:
    metadata:
      labels: { app: exporter }
    spec:
      containers:
        - { name: app, image: nginx:1.27 }
