{{- /*
The certificate's Secret, if an OpenKruise release in this one's place had it. It stays in the release, because Helm 3
cannot roll back to a revision that has an object which exists outside it.
*/}}
{{- with lookup "v1" "Secret" .Values.installation.namespace "kruise-webhook-certs" }}
{{- $notes := dig "metadata" "annotations" dict . }}
{{- if and (eq (get $notes "meta.helm.sh/release-name") $.Release.Name) (eq (get $notes "meta.helm.sh/release-namespace") $.Release.Namespace) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .metadata.name }}
  namespace: {{ quote .metadata.namespace }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
