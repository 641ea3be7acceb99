{{- range $name := list "worker" "archiver" "api" "triton" }}
{{- $values := index $.Values $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "clickwake.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $values) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  # Long enough for every caller to find a new Triton before the next old one goes.
  minReadySeconds: {{ eq $name "triton" | ternary 45 5 }}
  strategy:
    # There may be no spare GPU for one more pod.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ if and $values.gpu (gt (int $values.replicas) 1) }}1{{ else }}0{{ end }}}
  selector:
    matchLabels: {{- include "clickwake.labels" (list $ $name) | nindent 6 }}
  template: {{- include "clickwake.pod" (list $ $name) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "clickwake.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  # An outage makes every pod unready, and must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "clickwake.labels" (list $ $name) | nindent 6 }}
{{- end }}
