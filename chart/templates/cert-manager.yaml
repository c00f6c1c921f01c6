{{- if .Values.externalCerts.certManager }}
{{- $namespace := .Values.installation.namespace }}
{{- /* A lasting authority signs the serving certificate, so that renewing it never changes the caBundle. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: kruise-self-signed, namespace: {{ quote $namespace }} }
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: kruise-webhook-ca, namespace: {{ quote $namespace }} }
spec:
  isCA: true
  commonName: trimtab-webhook-ca
  duration: 87600h0m0s
  privateKey: { rotationPolicy: Never }
  secretName: kruise-webhook-ca
  issuerRef: { name: kruise-self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: kruise-webhook-ca, namespace: {{ quote $namespace }} }
spec:
  ca: { secretName: kruise-webhook-ca }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: kruise-webhook-certs, namespace: {{ quote $namespace }} }
spec:
  dnsNames: [kruise-webhook-service.{{ $namespace }}.svc]
  secretName: kruise-webhook-certs
  issuerRef: { name: kruise-webhook-ca }
{{- end }}
