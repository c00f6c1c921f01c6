{{- $own := .Values.installation.namespace }}
{{- range $name := list (ternary $own "" .Values.installation.createNamespace) (include "trimtab.agentNamespace" .) | compact | uniq }}
{{- /* Helm refuses to install over an object that it does not own, so someone else's namespace is left out. */}}
{{- $found := lookup "v1" "Namespace" "" $name }}
{{- $notes := dig "metadata" "annotations" dict $found }}
{{- $ours := and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- /* A level that someone has chosen stays. One that was there first is not made ours, or a rollback would remove it. */}}
{{- $level := "pod-security.kubernetes.io/enforce" }}
{{- $chosen := dig "metadata" "labels" $level "" $found }}
{{- $labelled := and (eq $name $own) (include "trimtab.usesHost" $) (or (not $chosen) (get $notes "trimtab.io/labelled-by-chart")) }}
{{- if and (ne $name $.Release.Namespace) (or (not $found) $ours) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name | quote }}
  {{- if eq $name $own }}
  labels:
    control-plane: openkruise
    {{- if $labelled }}
    {{ $level }}: {{ $chosen | default "privileged" | quote }}
    {{- end }}
  {{- end }}
  annotations:
    {{- if $labelled }}
    trimtab.io/labelled-by-chart: "true"
    {{- end }}
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
