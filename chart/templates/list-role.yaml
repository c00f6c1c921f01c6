{{- with .Values.installation.roleListGroups }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kruise-manager-list-role
rules:
  - { apiGroups: {{ toJson . }}, resources: ["*"], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kruise-manager-list-rolebinding
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kruise-manager-list-role }
subjects:
  - { kind: ServiceAccount, name: kruise-manager, namespace: {{ $.Values.installation.namespace | quote }} }
{{- end }}
