# Pulls one image onto every node, two nodes at a time.
apiVersion: apps.kruise.io/v1beta1
kind: ImagePullJob
metadata:
  name: web-v2
spec:
  image: nginx:1.27
  parallelism: 2
  pullPolicy:
    timeoutSeconds: 300
    backoffLimit: 3
  completionPolicy:
    type: Always
    activeDeadlineSeconds: 1200
    ttlSecondsAfterFinished: 600
---
# Keeps two images on the nodes of one zone, and on nodes that join it later.
apiVersion: apps.kruise.io/v1beta1
kind: ImageListPullJob
metadata:
  name: base-images
spec:
  images: [busybox:1.37, alpine:3.21]
  selector:
    matchLabels:
      topology.kubernetes.io/zone: zone-a
  completionPolicy:
    type: Never
