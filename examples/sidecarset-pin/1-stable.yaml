# The first version, under a name of your own. Apply these files one at a time.
apiVersion: apps.kruise.io/v1alpha1
kind: SidecarSet
metadata:
  name: tracer
  labels:
    apps.kruise.io/sidecarset-custom-version: stable
spec:
  namespace: default
  selector:
    matchLabels: { traces: collect }
  containers:
    - { name: tracer, image: busybox:1.36, command: [sleep, infinity] }
