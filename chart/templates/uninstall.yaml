apiVersion: batch/v1
kind: Job
metadata:
  name: trimtab-uninstall
  namespace: {{ .Values.installation.namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trimtab
    spec:
      serviceAccountName: trimtab-uninstall
      restartPolicy: Never
      {{- include "trimtab.pod" . | nindent 6 }}
      {{- with .Values.manager.nodeAffinity }}
      affinity:
        nodeAffinity: {{ toJson . }}
      {{- end }}
      containers:
        - name: uninstall
          {{- include "trimtab.container" . | nindent 10 }}
          args:
            - uninstall
            - --namespace={{ .Values.installation.namespace }}
            {{- range .Values.manager.extraArgs }}
            {{- if regexMatch "^--leader-election-(id|namespace)=" . }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
