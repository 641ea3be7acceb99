{{- if .Values.trial.enabled }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace .Values.secret).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Values.secret }}
  # The volumes outlast the release, and are of no use without it.
  annotations: {helm.sh/resource-policy: keep}
data:
  CLICKWAKE_REDIS__URL: {{ b64enc "redis://trial-redis:6379" }}
  CLICKWAKE_MYSQL__URL: {{ b64enc "mysql://clickwake@trial-mysql:3306/clickwake" }}
  CLICKWAKE_CHAIN__URL: {{ b64enc "http://trial-chain:8545" }}
  # Anvil's first account, whose key is public.
  CLICKWAKE_CHAIN__PRIVATE_KEY: {{ b64enc "0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80" }}
  {{- range list "REDIS__PASSWORD" "MYSQL__PASSWORD" "PRIVACY__SECRET" "LEDGER__MASTER_SECRET" "MONITOR__TOKEN" "TRITON__TOKEN" "API__RANKING_TOKENS" "API__PRIVACY_TOKENS" "API__ADMIN_TOKENS" }}
  CLICKWAKE_{{ . }}: {{ get $kept (print "CLICKWAKE_" .) | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Values.sharedClaim }}
  annotations: {helm.sh/resource-policy: keep}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}

{{- range $name, $server := .Values.trial.servers }}
{{- $labels := include "clickwake.labels" (list $ $name) | fromYaml | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: trial-{{ $name }}, labels: {{ $labels }}}
spec: {selector: {{ $labels }}, ports: [{port: {{ .port }}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trial-{{ $name }}, labels: {{ $labels }}}
spec:
  serviceName: trial-{{ $name }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity: {{ toJson $.Values.defaults.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ .user }}
        fsGroup: {{ .user }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $name }}
          {{- pick . "image" "command" "args" | toYaml | nindent 10 }}
          env:
            {{- range $key, $value := .env }}
            - {name: {{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- range $key, $secret := .secrets }}
            - {name: {{ $key }}, valueFrom: {secretKeyRef: {name: {{ $.Values.secret }}, key: {{ $secret }}}}}
            {{- end }}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          readinessProbe: {tcpSocket: {port: {{ .port }}}}
          volumeMounts: [{name: state, mountPath: /state}]
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
{{- end }}
{{- end }}
