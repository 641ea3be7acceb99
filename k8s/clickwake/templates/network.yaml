{{- $network := .Values.networkPolicy }}
{{- if $network.enabled }}
# For every pod of the release: nothing in or out, but for DNS and the metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clickwake.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clickwake.labels" (list $ "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson $network.egress.dns }}
  {{- with $network.metricsFrom }}
  ingress: [{from: {{ toJson . }}, ports: [{port: 9100}, {port: 9101}, {port: 8002}]}]
  {{- end }}

{{- /* The pods that others call, with their ports and, once gathered, their callers. */}}
{{- $ports := dict "triton" 8001 "ledger" 8080 "api" 8080 }}
{{- range $name, $server := .Values.trial.servers }}{{ $_ := set $ports $name $server.port }}{{ end }}
{{- $callers := dict "api" $network.apiFrom }}

{{- range $name, $containers := (.Files.Get "roles.yaml" | fromYaml).pods }}
{{- $uses := list }}
{{- range $containers }}{{ $uses = concat $uses (include "clickwake.role" (list $ .) | fromYaml).uses }}{{ end }}
{{- $self := dict "podSelector" (dict "matchLabels" (include "clickwake.labels" (list $ $name) | fromYaml)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clickwake.metadata" (list $ (print "from-" $name)) | nindent 2 }}
spec: {{- toYaml $self | nindent 2 }}
  policyTypes: [Egress]
  egress:
    {{- range $use := uniq $uses }}
    {{- $_ := set $callers $use (append (index $callers $use | default list) $self) }}
    {{- range index $network.egress $use }}
    - {{ toJson . }}
    {{- end }}
    {{- if has $use (list "triton" "ledger") }}
    - to: [{podSelector: {matchLabels: {{ include "clickwake.labels" (list $ $use) | fromYaml | toJson }}}}]
      ports: [{port: {{ index $ports $use }}}]
    {{- end }}
    {{- end }}
{{- end }}

{{- range $name, $port := $ports }}
{{- with index $callers $name }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "clickwake.metadata" (list $ (print "to-" $name)) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "clickwake.labels" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress: [{from: {{ toJson . }}, ports: [{port: {{ $port }}}]}]
{{- end }}
{{- end }}
{{- end }}
