{{- define "clickwake.scaled" -}}
{{- $name := last . }}{{ $ := first . }}{{ $values := index $.Values $name -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "clickwake.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $.Release.Name }}-{{ $name }}}
  minReplicaCount: {{ $values.replicas }}
  maxReplicaCount: {{ $values.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # A new pod takes a while to help, and each change of workers pauses their group.
      behavior:
        scaleUp: {stabilizationWindowSeconds: 60, policies: [{type: Pods, value: 2, periodSeconds: 120}]}
        scaleDown: {stabilizationWindowSeconds: 900, policies: [{type: Pods, value: 1, periodSeconds: 300}]}
{{- end }}

{{- if .Values.worker.autoscaling.enabled }}
{{- $kafka := .Values.settings.kafka }}
{{- $tls := $kafka.tls | default dict }}
{{- $files := pick $tls "ca" "cert" "key" }}
{{- $sasl := or .Values.worker.kafkaUser (dig "sasl" "username" "" $kafka) }}
{{- $mechanisms := dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" }}
---
{{ include "clickwake.scaled" (list $ "worker") }}
  triggers:
    {{- range dig "topics" "events" (list "clickwake.events") .Values.settings }}
    - type: kafka
      metadata:
        bootstrapServers: {{ join "," $kafka.brokers | quote }}
        consumerGroup: {{ $kafka.group | default "clickwake.worker" | quote }}
        topic: {{ quote . }}
        lagThreshold: {{ int $.Values.worker.autoscaling.lag | quote }}
        offsetResetPolicy: earliest
        # KEDA would speak as to Kafka 1.0, and Kafka 4 has dropped the oldest forms of its requests.
        version: 2.3.0
        sasl: {{ empty $sasl | ternary "none" (index $mechanisms (dig "sasl" "mechanism" "SCRAM-SHA-512" $kafka)) }}
        tls: {{ if or $tls.enabled $files }}enable{{ else }}disable{{ end }}
      {{- if or $sasl $files }}
      authenticationRef: {name: {{ $.Release.Name }}-worker}
      {{- end }}
    {{- end }}
{{- if or $sasl $files }}
---
# KEDA logs in as the workers do.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "clickwake.metadata" (list $ "worker") | nindent 2 }}
spec:
  {{- if $sasl }}
  env:
    - {parameter: username, name: CLICKWAKE_KAFKA__SASL__USERNAME, containerName: worker}
    - {parameter: password, name: CLICKWAKE_KAFKA__SASL__PASSWORD, containerName: worker}
  {{- end }}
  {{- with $files }}
  secretTargetRef:
    {{- range $parameter, $path := . }}
    - {parameter: {{ $parameter }}, name: {{ quote $.Values.tlsSecret }}, key: {{ base $path | quote }}}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- with .Values.triton.autoscaling }}
{{- if .enabled }}
{{- $waitMs := "sum(rate(nv_inference_queue_duration_us[2m])) / 1000 / clamp_min(sum(rate(nv_inference_request_success[2m])), 1)" }}
---
{{ include "clickwake.scaled" (list $ "triton") }}
  triggers:
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: {{ required "triton.autoscaling.prometheus must be your Prometheus's URL." .prometheus | quote }}
        query: {{ include "clickwake.scoped" (list $ $waitMs) | quote }}
        threshold: {{ quote .queueMs }}
{{- end }}
{{- end }}
