{{- if .Values.trial.enabled }}
{{- $pod := dict "securityContext" (dict "runAsNonRoot" true "runAsUser" 1001 "fsGroup" 1001 "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
{{- $container := "{securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}" }}
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata: {name: node, labels: {strimzi.io/cluster: trial}}
spec:
  replicas: 1
  roles: [controller, broker]
  storage: {type: persistent-claim, size: 10Gi}
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 2Gi}}
  template: {pod: {{ $pod }}, kafkaContainer: {{ $container }}}
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata: {name: trial}
spec:
  kafka:
    listeners:
      - {name: tls, port: 9093, type: internal, tls: true, authentication: {type: scram-sha-512}}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      offsets.topic.replication.factor: 1
      transaction.state.log.replication.factor: 1
      transaction.state.log.min.isr: 1
  entityOperator:
    topicOperator: {}
    userOperator: {}
    template:
      pod: {{ $pod }}
      topicOperatorContainer: {{ $container }}
      userOperatorContainer: {{ $container }}

{{- range $name, $config := .Values.trial.topics }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata: {name: {{ $name }}, labels: {strimzi.io/cluster: trial}}
spec: {partitions: {{ $.Values.settings.topics.partitions }}, replicas: 1, config: {{ toJson $config }}}
{{- end }}

{{- range $name, $rights := .Values.trial.users }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata: {name: {{ $name }}, labels: {strimzi.io/cluster: trial}}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - {resource: {type: topic, name: clickwake., patternType: prefix}, operations: [Describe]}
      {{- range $type, $operations := $rights }}
      {{- range $operation, $names := $operations }}
      {{- range $names }}
      - resource: {type: {{ $type }}, name: {{ trimSuffix "*" . }}, patternType: {{ hasSuffix "*" . | ternary "prefix" "literal" }}}
        operations: [{{ $operation }}]
      {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
