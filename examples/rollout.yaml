# A Deployment that takes each new template in three steps. Try it:
#   kubectl apply -f examples/rollout.yaml
#   kubectl set image deployment/web app=nginx:1.27
#   trimtab rollout status web --until-approval
#   trimtab rollout approve web
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      # Under MinReadySeconds, no step can be smaller than the surge.
      maxSurge: 1
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: app
          image: nginx:1.26
---
apiVersion: rollouts.kruise.io/v1beta1
kind: Rollout
metadata:
  name: web
spec:
  workloadRef:
    apiVersion: apps/v1
    kind: Deployment
    name: web
  strategy:
    canary:
      steps:
        - replicas: 1 # and wait for approval
        - replicas: 50%
          pause:
            duration: 5
        - replicas: 100%
