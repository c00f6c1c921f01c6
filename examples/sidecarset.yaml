# A log agent for every pod labelled logs=collect, with resources that follow the pod's. Try it:
#   kubectl apply -f examples/sidecarset.yaml
#   kubectl patch sidecarset log-agent --type json -p '[{"op": "replace", "path": "/spec/containers/0/image", "value": "busybox:1.37"}]'
#   trimtab status sidecarset/log-agent --watch
apiVersion: apps.kruise.io/v1beta1
kind: SidecarSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels:
      logs: collect
  updateStrategy:
    maxUnavailable: 2
  containers:
    - name: log-agent
      image: busybox:1.36
      command: [sh, -c, "trap exit TERM; tail -F /var/log/nginx/access.log & wait"]
      shareVolumePolicy:
        type: enabled
      resourcesPolicy:
        targetContainersMode: sum
        resourcesExpr:
          limits:
            cpu: max(cpu*20%, 100m)
            memory: 200Mi
          requests:
            cpu: 0.05
            memory: memory/8
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 4
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
        logs: collect
    spec:
      containers:
        - name: app
          image: nginx:1.26
          resources:
            limits:
              cpu: 1
              memory: 512Mi
          volumeMounts:
            - name: logs
              mountPath: /var/log/nginx
      volumes:
        - name: logs
          emptyDir: {}
