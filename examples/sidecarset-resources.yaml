# The sidecar's CPU limit is a quarter of the sum of the app-… containers' limits, but from 0.2 to 1.5.
apiVersion: apps.kruise.io/v1alpha1
kind: SidecarSet
metadata:
  name: meter
spec:
  selector:
    matchLabels: { meter: inject }
  containers:
    - name: meter
      image: busybox:1.36
      command: [sleep, infinity]
      resourcesPolicy:
        targetContainersMode: sum
        targetContainersNameRegex: ^app-.*$
        resourcesExpr:
          limits:
            cpu: min(max(0.2,0.25*cpu),1.5)
            memory: 96Mi
          requests:
            cpu: 20m
            memory: 48Mi
