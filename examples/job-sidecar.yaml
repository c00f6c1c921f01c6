# The job completes although its log shipper would run for ever. It needs the gate SidecarTerminator.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: report
          image: busybox:1.37
          command: [sleep, "1"]
        - name: log-shipper
          image: busybox:1.37
          command: [sleep, "86400"]
          env:
            - name: KRUISE_TERMINATE_SIDECAR_WHEN_JOB_EXIT
              value: "true"
            # It is killed, which would otherwise fail the pod.
            - name: KRUISE_TERMINATE_SIDECAR_IGNORE_EXIT_CODE
              value: "true"
