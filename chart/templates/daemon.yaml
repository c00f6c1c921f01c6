{{- if include "trimtab.hasDaemon" . }}
{{- $daemon := .Values.daemon }}
{{- $plugins := $daemon.credentialProvider }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kruise-daemon
  namespace: {{ .Values.installation.namespace | quote }}
  labels: { control-plane: daemon, app.kubernetes.io/name: trimtab }
spec:
  selector:
    matchLabels: { control-plane: daemon }
  updateStrategy:
    type: RollingUpdate
    {{- /* No surge: two agents on one node would both stop containers. */}}
    rollingUpdate: { maxUnavailable: 10% }
  template:
    metadata:
      labels: { control-plane: daemon, app.kubernetes.io/name: trimtab }
    spec:
      serviceAccountName: kruise-daemon
      priorityClassName: {{ .Values.manager.priorityClassName | default "trimtab-critical" | quote }}
      hostNetwork: true
      securityContext:
        {{- /* Only root may open the runtime's socket, and under SELinux only this type. */}}
        runAsUser: 0
        seLinuxOptions: { type: spc_t }
        {{- if semverCompare ">=1.19.0-0" .Capabilities.KubeVersion.Version }}
        seccompProfile: { type: RuntimeDefault }
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ toJson $daemon.nodeSelector }}
      {{- if $daemon.affinity }}
      affinity: {{ toJson $daemon.affinity }}
      {{- else }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: type, operator: NotIn, values: [virtual-kubelet] }
                  - { key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate] }
      {{- end }}
      tolerations:
        - operator: Exists
      containers:
        - name: daemon
          image: {{ include "trimtab.image" . | quote }}
          args:
            - daemon
            - --addr=:{{ $daemon.port }}
            - --v={{ $daemon.log.level }}
            {{- with .Values.featureGates }}
            - {{ printf "--feature-gates=%s" . | quote }}
            {{- end }}
            {{- with $daemon.socketFile }}
            - {{ printf "--socket-file=%s" . | quote }}
            {{- end }}
            {{- if $plugins.enable }}
            - --plugin-config-file=/kruise/config/CredentialProviderPlugin.yaml
            {{- end }}
            {{- range $daemon.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: spec.nodeName }
            {{- with include "trimtab.agentEnv" . }}{{ nindent 12 . }}{{ end }}
            {{- include "trimtab.env" $daemon | nindent 12 }}
          ports:
            - { name: status, containerPort: {{ $daemon.port }}, hostPort: {{ $daemon.port }}, protocol: TCP }
          readinessProbe:
            httpGet: { path: /healthz, port: status }
            timeoutSeconds: 5
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: status }
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $daemon.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: runtime-socket, mountPath: /hostvarrun, readOnly: true }
            {{- if $plugins.enable }}
            - { name: plugin-config, mountPath: /kruise/config, readOnly: true }
            - { name: plugins, mountPath: /kruise/plugins, readOnly: true }
            {{- if $plugins.awsCredentialsDir }}
            - { name: aws, mountPath: /root/.aws, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        {{- /* The folder, because a restarted runtime makes a new socket. */}}
        - name: runtime-socket
          hostPath: { path: {{ quote $daemon.socketLocation }} }
        {{- if $plugins.enable }}
        - name: plugin-config
          configMap: { name: {{ quote $plugins.configmap }} }
        - name: plugins
          hostPath: { path: {{ required "daemon.credentialProvider.hostPath is not set" $plugins.hostPath | quote }} }
        {{- with $plugins.awsCredentialsDir }}
        - name: aws
          hostPath: { path: {{ quote . }} }
        {{- end }}
        {{- end }}
{{- end }}
