{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "clickwake.labels" (list $ "") | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ .Release.Name }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {{- include "clickwake.labels" (list $ "metrics") | nindent 6 }}
  endpoints:
    {{- range list "monitor" "monitor-api" }}
    - port: {{ . }}
      # Or the label `service` of clickwake_outage would become the Kubernetes Service's name.
      honorLabels: true
      authorization:
        credentials: {name: {{ quote $.Values.secret }}, key: CLICKWAKE_MONITOR__TOKEN}
    {{- end }}
    - port: triton-metrics
---
{{- $rules := include "clickwake.scoped" (list $ (.Files.Get "alerts.yaml")) }}
{{- $rules = replace "runbook_url: docs" (print "runbook_url: " .Values.monitoring.docsUrl) $rules | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set (set .labels "namespace" $.Release.Namespace) "release" $.Release.Name }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ .Release.Name }}, labels: {{ toJson $labels }}}
spec: {{- toYaml $rules | nindent 2 }}
---
{{- $dashboard := include "clickwake.scoped" (list $ (.Files.Get "dashboard.json")) | fromJson }}
{{- $place := print .Release.Namespace "/" .Release.Name }}
{{- $_ := set (set $dashboard "title" (print "Clickwake: " $place)) "uid" (sha256sum $place | trunc 16) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  {{ .Release.Namespace }}-{{ .Release.Name }}.json: {{ toJson $dashboard | quote }}
{{- end }}
