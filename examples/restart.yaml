# Restarts one container of the pod `web`, after the pod has been out of its Services for two seconds.
apiVersion: apps.kruise.io/v1beta1
kind: ContainerRecreateRequest
metadata:
  name: restart-app
spec:
  podName: web
  containers:
    - name: app
  strategy:
    unreadyGracePeriodSeconds: 2
  activeDeadlineSeconds: 300
  ttlSecondsAfterFinished: 1800
