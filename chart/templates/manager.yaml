{{- $manager := .Values.manager }}
{{- $namespace := .Values.installation.namespace | quote }}
{{- if not $manager.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: trimtab-critical
value: 1000000000
description: Trimtab's manager, which other pods may need in order to be admitted.
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: kruise-webhook-service
  namespace: {{ $namespace }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  selector: { control-plane: controller-manager }
  ports:
    - { name: webhook, port: 443, targetPort: webhook, protocol: TCP }
---
apiVersion: {{ ternary "policy/v1" "policy/v1beta1" (semverCompare ">=1.21.0-0" .Capabilities.KubeVersion.Version) }}
kind: PodDisruptionBudget
metadata:
  name: kruise-controller-manager
  namespace: {{ $namespace }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { control-plane: controller-manager }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kruise-controller-manager
  namespace: {{ $namespace }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  replicas: {{ $manager.replicas }}
  selector:
    matchLabels: { control-plane: controller-manager }
  strategy:
    type: RollingUpdate
    {{- /* On the host's network, a new replica may need the ports of an old one. */}}
    rollingUpdate: { maxSurge: 100%, maxUnavailable: {{ ternary 1 0 $manager.hostNetwork }} }
  template:
    metadata:
      labels: {{- include "trimtab.labels" . | nindent 8 }}
    spec:
      serviceAccountName: kruise-manager
      {{- include "trimtab.pod" . | nindent 6 }}
      {{- if $manager.hostNetwork }}
      hostNetwork: true
      {{- end }}
      affinity:
        {{- with $manager.nodeAffinity }}
        nodeAffinity: {{ toJson . }}
        {{- end }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { control-plane: controller-manager }
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: { control-plane: controller-manager }
      containers:
        - name: manager
          {{- include "trimtab.container" . | nindent 10 }}
          args:
            - manager
            - --webhook-port={{ $manager.webhook.port }}
            - --metrics-addr=:{{ $manager.metrics.port }}
            - --health-probe-addr=:{{ $manager.healthProbe.port }}
            - --shutdown-delay=5s
            - --v={{ $manager.log.level }}
            - {{ include "trimtab.image" . | printf "--mesh-proxy-image=%s" | quote }}
            {{- if and .Values.installation.createNamespace (include "trimtab.hasDaemon" .) }}
            - --label-namespace
            {{- end }}
            {{- with include "trimtab.gates" . }}
            - {{ printf "--feature-gates=%s" . | quote }}
            {{- end }}
            {{- range $manager.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: metadata.namespace }
            {{- with include "trimtab.agentEnv" . }}{{ nindent 12 . }}{{ end }}
            {{- include "trimtab.env" $manager | nindent 12 }}
          ports:
            - { name: webhook, containerPort: {{ $manager.webhook.port }}, protocol: TCP }
            - { name: metrics, containerPort: {{ $manager.metrics.port }}, protocol: TCP }
            - { name: health, containerPort: {{ $manager.healthProbe.port }}, protocol: TCP }
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 5
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
