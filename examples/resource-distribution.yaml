# A ConfigMap for every namespace that has a label.
apiVersion: apps.kruise.io/v1beta1
kind: ResourceDistribution
metadata:
  name: proxy-settings
spec:
  resource:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: proxy-settings
    data:
      HTTPS_PROXY: http://proxy.example.com:3128
  targets:
    namespaceSelector:
      matchLabels: { example.com/egress: proxy }
---
# A Secret for two namespaces. Its data stays in the Secret platform/registry-login, and the copies follow that.
apiVersion: apps.kruise.io/v1beta1
kind: ResourceDistribution
metadata:
  name: registry-login
  annotations:
    trimtab.io/copy-from: platform/registry-login
spec:
  resource:
    apiVersion: v1
    kind: Secret
    metadata:
      name: registry-login
  targets:
    includedNamespaces:
      list:
        - name: storefront
        - name: checkout
