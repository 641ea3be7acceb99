{{/* What all roles share. Each template takes (list $ NAME), where NAME is in roles.yaml. */}}

{{- define "clickwake.labels" -}}
app.kubernetes.io/name: clickwake
app.kubernetes.io/instance: {{ (first .).Release.Name }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "clickwake.metadata" -}}
name: {{ (first .).Release.Name }}{{ with last . }}-{{ . }}{{ end }}
labels: {{- include "clickwake.labels" . | nindent 2 }}
{{- end }}

{{- define "clickwake.image" -}}
{{- $ := first . -}}
image: {{ $.Values.image.registry }}/clickwake-{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container's entry in roles.yaml, as the values change it, with its values under `values`. */}}
{{- define "clickwake.role" -}}
{{- $name := last . }}{{ $ := first . }}
{{- $role := index ($.Files.Get "roles.yaml" | fromYaml).containers $name }}
{{- $_ := set $role "values" (mergeOverwrite (deepCopy $.Values.defaults) (index $.Values $name)) }}
{{- /* Until the contract's address is known, only the job that deploys it needs the chain. */}}
{{- if not (and $.Values.ledger.anchoring (or (eq $name "setup") (dig "chain" "contract" "" $.Values.settings))) }}
{{- $_ := set $role "uses" (without $role.uses "chain" "signing") }}
{{- end }}
{{- if and (eq $name "setup") $.Values.ledger.owner }}
{{- $_ := set $role "args" (list "setup" (print "--owner=" $.Values.ledger.owner)) }}
{{- else if and (eq $name "trainer") $.Values.trainer.schedule }}
{{- $_ := set (unset $role "ports") "args" (list "trainer" "--once") }}
{{- else if and (hasPrefix "ledger" $name) $.Values.ledger.maintenance }}
{{- $_ := set (unset (unset $role "ports") "args") "command" (list "sleep" "infinity") }}
{{- end }}
{{- range $port, $number := $role.ports }}
{{- if hasPrefix "monitor" $port }}
{{- $_ := set (set $role "monitor" $number) "uses" (append $role.uses "monitor") }}
{{- end }}
{{- end }}
{{- toYaml $role }}
{{- end }}

{{/* Gathered by name, since the API server refuses to apply a list with a name twice. */}}
{{- define "clickwake.env" -}}
{{- $role := include "clickwake.role" . | fromYaml }}{{ $ := first . }}
{{- $roles := $.Files.Get "roles.yaml" | fromYaml }}
{{- $plain := dict "CLICKWAKE_CONFIG" "/etc/clickwake/config/clickwake.toml" }}
{{- $from := dict "OMP_NUM_THREADS" (dict "resourceFieldRef" (dict "resource" "requests.cpu")) }}
{{- if $.Values.triton.gpu }}{{ $_ := set $plain "CLICKWAKE_TRITON__GPU" true }}{{ end }}
{{- /* A CronJob measures live quality only as it runs, which the console would take for a silent trainer. */}}
{{- if and (eq (last .) "api") $.Values.trainer.schedule (not (dig "trainer" "watch_minutes" 0 $.Values.settings)) }}
{{- $_ := set $plain "CLICKWAKE_TRAINER__WATCH_MINUTES" 1440 }}
{{- end }}
{{- with $role.monitor }}{{ $_ := set $plain "CLICKWAKE_MONITOR__PORT" . }}{{ end }}
{{- range $role.uses }}
{{- range $key, $need := index $roles.secrets . }}
{{- $_ := set $from $key (dict "secretKeyRef" (dict "name" $.Values.secret "key" $key "optional" (eq $need "optional"))) }}
{{- end }}
{{- range $key, $value := index $roles.wiring . }}{{ $_ := set $plain $key (tpl $value $) }}{{ end }}
{{- end }}
{{- if has "kafka" $role.uses }}
{{- range $key, $value := $.Values.settings.kafka.sasl }}
{{- $_ := set $plain (print "CLICKWAKE_KAFKA__SASL__" (upper $key)) $value }}
{{- end }}
{{- with $role.values.kafkaUser }}
{{- $_ := set $plain "CLICKWAKE_KAFKA__SASL__USERNAME" . }}
{{- $_ := set $from "CLICKWAKE_KAFKA__SASL__PASSWORD" (dict "secretKeyRef" (dict "name" . "key" "password")) }}
{{- end }}
{{- end }}
{{- $env := dict }}
{{- range $key, $value := $plain }}{{ $_ := set $env $key (dict "name" $key "value" (toString $value)) }}{{ end }}
{{- range $key, $source := $from }}{{ $_ := set $env $key (dict "name" $key "valueFrom" $source) }}{{ end }}
{{- range concat $.Values.defaults.extraEnv $role.values.extraEnv }}{{ $_ := set $env .name . }}{{ end }}
{{- range $env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "clickwake.container" -}}
{{- $name := last . }}{{ $role := include "clickwake.role" . | fromYaml }}{{ $ := first . -}}
name: {{ kebabcase $name }}
{{ include "clickwake.image" (list $ ($role.image | default "roles")) }}
{{ pick $role "command" "args" | toYaml }}
env: {{- include "clickwake.env" . | trim | nindent 2 }}
resources: {{ toJson $role.values.resources }}
{{- with $role.ports }}
ports:
  {{- range $port, $number := . }}
  - {name: {{ $port }}, containerPort: {{ $number }}}
  {{- end }}
# A new pod compiles its code first.
startupProbe: {httpGet: {path: /live, port: {{ $role.monitor }}}, periodSeconds: 2, failureThreshold: 150}
readinessProbe: {httpGet: {path: /ready, port: {{ $role.monitor }}}, periodSeconds: 3, timeoutSeconds: 3}
livenessProbe: {httpGet: {path: /live, port: {{ $role.monitor }}}, periodSeconds: 15, timeoutSeconds: 10}
{{- end }}
{{- if $role.drains }}
# Callers learn that a pod is leaving a little after the pod does.
lifecycle: {preStop: {sleep: {seconds: 10}}}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/clickwake/config, readOnly: true}
  - {name: tmp-{{ kebabcase $name }}, mountPath: /tmp}
  {{- if $.Values.tlsSecret }}
  - {name: tls, mountPath: /etc/clickwake/tls, readOnly: true}
  {{- end }}
  {{- if and $.Values.sharedClaim (has "store" $role.uses) }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- if has "keys" $role.uses }}
  - {name: keys, mountPath: /keys}
  {{- end }}
{{- end }}

{{- define "clickwake.pod" -}}
{{- $name := last . }}{{ $ := first . }}
{{- $values := mergeOverwrite (deepCopy $.Values.defaults) (index $.Values $name) }}
{{- $containers := index ($.Files.Get "roles.yaml" | fromYaml).pods $name }}
{{- if $values.gpu }}
{{- $_ := set $values "tolerations" (append $values.tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists")) }}
{{- end -}}
metadata:
  labels: {{- include "clickwake.labels" . | nindent 4 }}
  annotations: {{ merge (dict "checksum/settings" (toJson $.Values.settings | sha256sum)) $values.podAnnotations | toJson }}
spec:
  {{- if or (eq $name "setup") $values.schedule }}
  restartPolicy: Never
  {{- end }}
  serviceAccountName: {{ $.Release.Name }}-{{ $name }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
  # Ten seconds to drain, and thirty to finish the work in hand.
  terminationGracePeriodSeconds: 45
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" | toYaml | nindent 2 }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "clickwake.labels" (list $ $name) | nindent 10 }}
    {{- end }}
  containers:
    {{- range $containers }}
    - {{ include "clickwake.container" (list $ .) | indent 6 | trim }}
    {{- end }}
    {{- if eq $name "triton" }}
    - {{ include "clickwake.triton" $ | indent 6 | trim }}
    {{- end }}
  volumes:
    - {name: config, configMap: {name: {{ $.Release.Name }}}}
    {{- range $containers }}
    - {name: tmp-{{ kebabcase . }}, emptyDir: {}}
    {{- end }}
    {{- with $.Values.tlsSecret }}
    - {name: tls, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- if and $.Values.sharedClaim (ne $name "setup") }}
    - {name: data, persistentVolumeClaim: {claimName: {{ quote $.Values.sharedClaim }}}}
    {{- end }}
    {{- if eq $name "triton" }}
    - {name: tmp-triton, emptyDir: {}}
    - {name: models, emptyDir: {}}
    - {name: shared-memory, emptyDir: {medium: Memory}}
    {{- end }}
{{- end }}
