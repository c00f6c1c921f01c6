# A fifth of the running pods try the new version. New pods still get the stable one.
apiVersion: apps.kruise.io/v1alpha1
kind: SidecarSet
metadata:
  name: tracer
  labels:
    apps.kruise.io/sidecarset-custom-version: trial
spec:
  namespace: default
  selector:
    matchLabels: { traces: collect }
  containers:
    - { name: tracer, image: busybox:1.37, command: [sleep, infinity] }
  updateStrategy:
    partition: 80%
  injectionStrategy:
    customVersion: stable
