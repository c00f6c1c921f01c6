# Game servers that say when they are idle. Scaling in removes the idle ones first.
apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: game-server
spec:
  replicas: 4
  selector:
    matchLabels:
      app: game-server
  template:
    metadata:
      labels:
        app: game-server
    spec:
      containers:
        - name: game-server
          image: nginx:1.27
---
apiVersion: apps.kruise.io/v1alpha1
kind: PodProbeMarker
metadata:
  name: game-server
spec:
  selector:
    matchLabels:
      app: game-server
  probes:
    - name: idle
      containerName: game-server
      probe:
        # The server keeps this file while it has players.
        exec:
          command: [test, "!", -e, /tmp/players]
        periodSeconds: 1
        timeoutSeconds: 10
      podConditionType: game.io/idle
      markerPolicy:
        - state: Succeeded
          labels:
            gameserver-idle: "true"
          annotations:
            controller.kubernetes.io/pod-deletion-cost: "-10"
        - state: Failed
          labels:
            gameserver-idle: "false"
          annotations:
            controller.kubernetes.io/pod-deletion-cost: "10"
