{{/* Triton's server. It runs the code that it is sent, so it gets no settings and only its own token. */}}
{{- define "clickwake.triton" -}}
{{- $triton := .Values.triton }}
{{- $gpu := $triton.gpu | ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict -}}
name: triton
{{ include "clickwake.image" (list . ($triton.gpu | ternary "triton-gpu" "triton")) }}
args:
  - tritonserver
  - --model-repository=/models
  - --model-control-mode=explicit
  - --strict-readiness=false
  - --exit-timeout-secs=20
  - --allow-http=false
  - --allow-metrics=true
  - --grpc-address=0.0.0.0
  - --grpc-port=8001
  - --metrics-address=0.0.0.0
  - --metrics-port=8002
  - --grpc-restricted-protocol=model-repository,shared-memory,trace,logging:loader=$(TOKEN)
  # A client looks a name up again only when a connection ends, and so would never find a new pod.
  - --grpc-max-connection-age=30000
env:
  - name: TOKEN
    valueFrom: {secretKeyRef: {name: {{ quote .Values.secret }}, key: CLICKWAKE_TRITON__TOKEN}}
  {{- range $triton.extraEnv }}
  - {{ toJson . }}
  {{- end }}
resources: {{ mergeOverwrite $gpu $triton.resources | toJson }}
ports:
  - {name: grpc, containerPort: 8001}
  - {name: triton-metrics, containerPort: 8002}
# The loader's probe keeps the pod unready until the models are loaded and checked.
startupProbe: {grpc: {port: 8001}, periodSeconds: 2, failureThreshold: 150}
readinessProbe: {grpc: {port: 8001}, periodSeconds: 3, timeoutSeconds: 3}
livenessProbe: {grpc: {port: 8001}, periodSeconds: 15, timeoutSeconds: 10}
lifecycle: {preStop: {sleep: {seconds: 10}}}
volumeMounts:
  - {name: tmp-triton, mountPath: /tmp}
  - {name: models, mountPath: /models}
  - {name: shared-memory, mountPath: /dev/shm}
{{- end }}
