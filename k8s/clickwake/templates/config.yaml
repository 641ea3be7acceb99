{{- range list .Values.settings.registry .Values.settings.archive.location }}
{{- if and (hasPrefix "/" .) (not $.Values.sharedClaim) }}
{{- fail (print . " needs a volume. Set sharedClaim, or give a bucket's URL.") }}
{{- end }}
{{- end }}
{{- /* A Kafka login goes only to the containers that have its password. */}}
{{- $settings := set (deepCopy .Values.settings) "kafka" (omit .Values.settings.kafka "sasl") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "clickwake.metadata" (list $ "") | nindent 2 }}
data:
  clickwake.toml: | {{- toToml $settings | nindent 4 }}
{{- range $name, $_ := (.Files.Get "roles.yaml" | fromYaml).pods }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "clickwake.metadata" (list $ $name) | nindent 2 }}
  annotations: {{ (mergeOverwrite (deepCopy $.Values.defaults) (index $.Values $name)).serviceAccountAnnotations | toJson }}
automountServiceAccountToken: false
{{- end }}
