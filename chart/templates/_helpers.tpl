{{- /* `npm run release` records its image in Chart.yaml. As a value, it would outlive an upgrade with --reuse-values. */}}
{{- define "trimtab.image" -}}
{{- $given := .Values.manager.image -}}
{{- $released := .Chart.Annotations | default dict -}}
{{- $repository := $given.repository | default (index $released "trimtab.io/image-repository") -}}
{{- if not $repository -}}
{{- fail "manager.image.repository is not set, and this chart is not a released one. Run `npm run release -- --push REGISTRY` and install the chart that it pushes." -}}
{{- end -}}
{{- if regexMatch "(^|/)openkruise/kruise-manager$" $repository -}}
{{- fail "manager.image.repository names OpenKruise's image, which this chart cannot run. Remove manager.image from your values." -}}
{{- end -}}
{{ $repository }}:{{ $given.tag | default .Chart.AppVersion }}
{{- if not (or $given.repository $given.tag) }}@{{ index $released "trimtab.io/image-digest" }}{{ end -}}
{{- end }}

{{- define "trimtab.labels" -}}
control-plane: controller-manager
app.kubernetes.io/name: trimtab
{{- end }}

{{- define "trimtab.gates" -}}
{{ list .Values.featureGates (ternary "EnableExternalCerts=true" "" .Values.externalCerts.certManager) | compact | join "," }}
{{- end }}

{{- /* Empty if a gate is off. It takes a list: the root, the gate, the setting for all of its stage, and its default. */}}
{{- define "trimtab.gateIsOn" -}}
{{- $set := dict -}}
{{- range splitList "," (nospace ((first .).Values.featureGates | default "")) -}}
{{- $_ := set $set (first (splitList "=" .)) (last (splitList "=" .)) -}}
{{- end -}}
{{- if regexMatch "^[tT1]" (get $set (index . 1) | default (get $set (index . 2)) | default (index . 3)) }}yes{{ end -}}
{{- end }}

{{- define "trimtab.hasDaemon" -}}
{{- include "trimtab.gateIsOn" (list . "KruiseDaemon" "AllBeta" "true") -}}
{{- end }}

{{- /* Where agents read pull secrets. The roles follow KRUISE_DAEMON_CONFIG_NS in either program's extraEnvs. */}}
{{- define "trimtab.agentNamespace" -}}
{{- $named := list -}}
{{- range concat (.Values.manager.extraEnvs | default list) (.Values.daemon.extraEnvs | default list) -}}
{{- if eq .name "KRUISE_DAEMON_CONFIG_NS" -}}
{{- if .valueFrom }}{{ fail "extraEnvs: give KRUISE_DAEMON_CONFIG_NS a value and no valueFrom, since the chart makes roles in that namespace." }}{{ end -}}
{{- $named = append $named .value | compact | uniq -}}
{{- end -}}
{{- end -}}
{{- if gt (len $named) 1 }}{{ fail (printf "manager.extraEnvs and daemon.extraEnvs disagree on KRUISE_DAEMON_CONFIG_NS: %s" (join ", " $named)) }}{{ end -}}
{{- first $named | default "kruise-daemon-config" -}}
{{- end }}

{{- /* Gives both programs that namespace, whichever of them the values name it for. */}}
{{- define "trimtab.agentEnv" -}}
{{- $name := include "trimtab.agentNamespace" . -}}
{{- if ne $name "kruise-daemon-config" }}- {{ toJson (dict "name" "KRUISE_DAEMON_CONFIG_NS" "value" $name) }}{{ end -}}
{{- end }}

{{- /* Not empty if a pod of ours uses the host, which only the Pod Security level `privileged` allows. */}}
{{- define "trimtab.usesHost" -}}
{{- if or (include "trimtab.hasDaemon" .) .Values.manager.hostNetwork }}yes{{ end -}}
{{- end }}

{{- /*
The end of a container's env, given the values of `manager` or `daemon`. Left alone, V8 sizes its heap at half of the
memory limit, or above a small one. The kubelet fills in the limit that the pod really has, or else the node's memory.
*/}}
{{- define "trimtab.env" -}}
{{- $options := dict "name" "NODE_OPTIONS" "value" "--max-old-space-size=$(MEMORY_LIMIT_MIB)" -}}
- name: MEMORY_LIMIT_MIB
  valueFrom:
    resourceFieldRef: { resource: limits.memory, divisor: 1Mi }
{{- range .extraEnvs }}
{{- if eq .name "KRUISE_DAEMON_CONFIG_NS" }}
{{- else if ne .name "NODE_OPTIONS" }}
- {{ toJson . }}
{{- else if .valueFrom }}
{{- $options = . }}
{{- else }}
{{- $_ := set $options "value" (list $options.value .value | compact | join " ") }}
{{- end }}
{{- end }}
- {{ toJson $options }}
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
  {{- /* The image names a user, and a platform such as OpenShift assigns another. */}}
  runAsNonRoot: true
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
