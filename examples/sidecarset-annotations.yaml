# The proxy adds its entry to the pod's JSON annotation, and has the containers start in order.
apiVersion: apps.kruise.io/v1alpha1
kind: SidecarSet
metadata:
  name: edge
spec:
  selector:
    matchLabels: { edge: inject }
  containers:
    - { name: edge, image: busybox:1.36, command: [sleep, infinity] }
  patchPodMetadata:
    - patchPolicy: MergePatchJson
      annotations:
        example.com/ports: '{"edge": 15001}'
    - patchPolicy: Overwrite
      annotations:
        apps.kruise.io/container-launch-priority: Ordered
---
apiVersion: v1
kind: Pod
metadata:
  name: portal
  labels: { edge: inject }
  annotations:
    example.com/ports: '{"app": 80}'
spec:
  containers:
    - { name: app, image: nginx:1.27 }
