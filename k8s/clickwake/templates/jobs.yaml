{{- $setup := include "clickwake.pod" (list $ "setup") }}
# Not a hook, which would run before the trial's servers exist. A Job cannot change, so its name does.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-setup-{{ sha256sum $setup | trunc 8 }}
  labels: {{- include "clickwake.labels" (list $ "setup") | nindent 4 }}
spec:
  backoffLimit: 12
  template: {{- $setup | nindent 4 }}

{{- if and .Values.tuner.pods (not (dig "trainer" "tune_trials" 0 .Values.settings)) }}
{{- fail "tuner.pods needs settings.trainer.tune_trials: the trials that the pods share." }}
{{- end }}
{{- range $name, $pods := dict "trainer" (empty .Values.trainer.schedule | ternary 0 1) "tuner" .Values.tuner.pods }}
{{- if $pods }}
{{- $values := index $.Values $name }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "clickwake.metadata" (list $ $name) | nindent 2 }}
spec:
  schedule: {{ quote $values.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      parallelism: {{ $pods }}
      completions: {{ $pods }}
      activeDeadlineSeconds: {{ mul $values.deadlineHours 3600 }}
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          # The gate refused, and would again.
          - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
      template: {{- include "clickwake.pod" (list $ $name) | nindent 8 }}
{{- end }}
{{- end }}

{{- if not .Values.trainer.schedule }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "clickwake.metadata" (list $ "trainer") | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "clickwake.labels" (list $ "trainer") | nindent 6 }}
  template: {{- include "clickwake.pod" (list $ "trainer") | nindent 4 }}
{{- end }}
