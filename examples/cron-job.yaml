# Runs a BroadcastJob at 02:00 in Berlin every night, unless the last one is still running.
apiVersion: apps.kruise.io/v1beta1
kind: AdvancedCronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  template:
    broadcastJobTemplate:
      metadata:
        labels:
          team: platform
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: clean
                image: busybox:1.36
                command: [sh, -c, "df; sleep 1"]
