# Six pods that take a new image in place, two at a time. Try it:
#   kubectl apply -f examples/cloneset.yaml
#   kubectl patch cloneset web --type json -p '[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "nginx:1.27"}]'
#   trimtab status cloneset/web --watch
apiVersion: apps.kruise.io/v1beta1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  updateStrategy:
    rollingUpdate:
      podUpdatePolicy: InPlaceIfPossible
      maxUnavailable: 2
      inPlaceUpdateStrategy:
        gracePeriodSeconds: 2
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: app
          image: nginx:1.26
          readinessProbe:
            httpGet:
              port: 80
