# A proxy that starts before the application, and whose new version starts before its old one stops. Try it:
#   kubectl apply -f examples/sidecarset-hot.yaml
#   kubectl patch sidecarset proxy --type json -p '[{"op": "replace", "path": "/spec/containers/0/image", "value": "busybox:1.37"}]'
#   trimtab status sidecarset/proxy --watch
apiVersion: apps.kruise.io/v1beta1
kind: SidecarSet
metadata:
  name: proxy
spec:
  selector:
    matchLabels:
      proxy: hot
  containers:
    - name: proxy
      image: busybox:1.36
      command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
      upgradeStrategy:
        upgradeType: HotUpgrade
        hotUpgradeEmptyImage: alpine:3.21
      lifecycle:
        postStart:
          exec:
            command:
              - sh
              - -c
              - |
                if [ "$SIDECARSET_VERSION" != 0 ] && [ "$SIDECARSET_VERSION_ALT" != 0 ]; then
                  echo "a real proxy takes over its partner's sockets here"
                fi
  patchPodMetadata:
    - patchPolicy: Overwrite
      annotations:
        apps.kruise.io/container-launch-priority: Ordered
---
apiVersion: v1
kind: Pod
metadata:
  name: client
  labels:
    proxy: hot
spec:
  containers:
    - name: app
      image: nginx:1.26
