# The same pin, by the name of the revision. `trimtab status sidecarset/tracer` lists the revisions.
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
    revisionName: tracer-5f6b5d9667
