# Runs once on every node, two nodes at a time, and is deleted ten minutes after it ends.
apiVersion: apps.kruise.io/v1beta1
kind: BroadcastJob
metadata:
  name: audit
spec:
  parallelism: 2
  completionPolicy:
    type: Always
    ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: audit
          image: busybox:1.36
          command: [sh, -c, "uname -r; sleep 1"]
