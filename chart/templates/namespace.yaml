{{- $name := .Values.installation.namespace }}
{{- if and .Values.installation.createNamespace (ne $name .Release.Namespace) }}
{{- /* Helm refuses to install over an object that it does not own, so someone else's namespace is left out. */}}
{{- $found := lookup "v1" "Namespace" "" $name }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $ours := and (eq (get $notes "meta.helm.sh/release-name") .Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $found) $ours }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name | quote }}
  labels:
    control-plane: openkruise
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
