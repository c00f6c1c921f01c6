{{- define "trimtab.image" -}}
{{- $missing := "manager.image.repository is not set, and no Trimtab image is published. Run `npm run image -- --push REGISTRY` and pass the values that it prints." -}}
{{ required $missing .Values.manager.image.repository }}:{{ .Values.manager.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "trimtab.labels" -}}
control-plane: controller-manager
app.kubernetes.io/name: trimtab
{{- end }}

{{- define "trimtab.gates" -}}
{{ list .Values.featureGates (ternary "EnableExternalCerts=true" "" .Values.externalCerts.certManager) | compact | join "," }}
{{- end }}

{{- /* Empty if the gates turn KruiseDaemon off, by name or with all of its stage. */}}
{{- define "trimtab.hasDaemon" -}}
{{- $set := dict -}}
{{- range splitList "," (nospace .Values.featureGates) -}}
{{- $_ := set $set (first (splitList "=" .)) (last (splitList "=" .)) -}}
{{- end -}}
{{- if regexMatch "^[tT1]" (get $set "KruiseDaemon" | default (get $set "AllBeta") | default "true") }}yes{{ end -}}
{{- end }}

{{- define "trimtab.caAnnotations" -}}
{{- $all := deepCopy .Values.externalCerts.annotations -}}
{{- if .Values.externalCerts.certManager -}}
{{- $_ := set $all "cert-manager.io/inject-ca-from" (printf "%s/kruise-webhook-certs" .Values.installation.namespace) -}}
{{- end -}}
{{- with $all }}{{ toYaml . }}{{ end -}}
{{- end }}

{{- define "trimtab.caMetadata" -}}
{{- with include "trimtab.caAnnotations" . }}annotations:{{ nindent 2 . }}{{ end -}}
{{- end }}

{{- define "trimtab.serviceAccountMetadata" -}}
{{- with .Values.serviceAccount.annotations }}annotations:{{ toYaml . | nindent 2 }}{{ end -}}
{{- end }}

{{- define "trimtab.aksSelector" -}}
{{- if .Values.webhookConfiguration.aksIntegration -}}
namespaceSelector:
  matchExpressions:
    - { key: control-plane, operator: NotIn, values: ["true"] }
    - { key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks] }
{{- end -}}
{{- end }}

{{- /* What the manager's pods and the uninstall hook's have in common. */}}
{{- define "trimtab.pod" -}}
priorityClassName: {{ .Values.manager.priorityClassName | default "trimtab-critical" | quote }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- if semverCompare ">=1.19.0-0" .Capabilities.KubeVersion.Version }}
  seccompProfile: { type: RuntimeDefault }
  {{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.manager.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.manager.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "trimtab.container" -}}
image: {{ include "trimtab.image" . | quote }}
resources: {{ toJson .Values.manager.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
