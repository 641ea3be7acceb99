# For your own Kafka, Redis, MySQL, chain and object store. docs/deploy.md is the guide.

image:
  # Where `docker/publish` put the images.
  registry: registry.example.com
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# This becomes clickwake.toml: see docs/settings.md. Secrets are refused here.
settings:
  registry: s3://<bucket>/registry
  archive:
    location: s3://<bucket>/archive
  kafka:
    brokers: [kafka.example.com:9092]
  topics:
    partitions: 12

# An existing Secret. Each container gets only the keys that it needs.
secret: clickwake
# An existing Secret of certificates, mounted at /etc/clickwake/tls for `settings` to name.
tlsSecret: ""
# An existing ReadWriteMany claim, mounted at /data, to hold the registry and the archive without a bucket.
sharedClaim: ""

# For every role. Each of these may be set under a role too.
defaults:
  # Kubernetes' own form. An entry replaces the chart's variable of the same name.
  extraEnv: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  # Each role has a ServiceAccount, for workload identity. None has a right in the cluster.
  serviceAccountAnnotations: {}

# Requests follow the sizing table in docs/operations.md. With autoscaling, `replicas` is the least.
# A role's `kafkaUser` gives it a Kafka login of its own: the password is the key `password` of the
# Secret of that name, as Strimzi writes it.
worker:
  replicas: 3
  resources: {requests: {cpu: 1, memory: 512Mi}, limits: {memory: 2Gi}}
  # Needs KEDA. `lag` is the messages waiting for each worker: four seconds of its work.
  autoscaling: {enabled: false, maxReplicas: 12, lag: 100000}

archiver:
  replicas: 2
  # The disk is for the catalogue's recent events: see docs/catalogue.md.
  resources: {requests: {cpu: 1, memory: 1Gi, ephemeral-storage: 10Gi}, limits: {memory: 3Gi}}

api:
  replicas: 2
  resources: {requests: {cpu: 1, memory: 512Mi}, limits: {memory: 2Gi}}

triton:
  replicas: 3
  resources: {requests: {cpu: 1, memory: 512Mi}, limits: {memory: 3Gi}}
  # Scores on one NVIDIA GPU for each pod, with the image `triton-gpu`. Raise the memory for torch.
  gpu: false
  # Needs KEDA, and a Prometheus that scrapes Triton. `queueMs` is a request's mean wait.
  autoscaling: {enabled: false, maxReplicas: 12, queueMs: 10, prometheus: ""}

loader:
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

ledger:
  # Without anchoring, consent and erasure work and are logged, and no chain is needed.
  anchoring: true
  # The account that may change the contract's writer. By default, the writer's own.
  owner: ""
  keys: {size: 10Gi, storageClass: ""}
  # Stops the writer and keeps its pod, for `clickwake ledger restore`.
  maintenance: false
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}

# Serves the privacy calls, beside the key store.
ledgerApi:
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}

trainer:
  # In UTC. With none, the trainer runs all the time, and exports live quality as metrics.
  schedule: "0 3 * * *"
  deadlineHours: 20
  # More cores help only with as many settings.training.threads, here and for the tuner.
  resources: {requests: {cpu: 1, memory: 8Gi}, limits: {memory: 16Gi}}

# Pods that share a search, whose result the trainer then uses. Needs settings.trainer.tune_trials.
tuner:
  pods: 0
  schedule: "0 6 * * 0"
  deadlineHours: 20
  resources: {requests: {cpu: 1, memory: 8Gi}, limits: {memory: 16Gi}}

setup:
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

# All that is not allowed here, or between the roles, is denied.
networkPolicy:
  enabled: true
  # Who may call the API, and who may scrape metrics: lists of NetworkPolicy peers.
  apiFrom: []
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # NetworkPolicy egress rules, each given only to the roles that use that service. Narrow them with `to`.
  egress:
    dns: [{ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}]
    kafka: [{ports: [{port: 9092}, {port: 9093}]}]
    redis: [{ports: [{port: 6379}]}]
    mysql: [{ports: [{port: 3306}]}]
    chain: [{ports: [{port: 443}, {port: 8545}]}]
    store: [{ports: [{port: 443}]}]

# A ServiceMonitor and alert rules for the Prometheus Operator, and a dashboard for Grafana's sidecar.
monitoring:
  enabled: false
  # What your Prometheus selects those by.
  labels: {}
  # Where your readers find this project's docs folder. Alerts link to the runbook there.
  docsUrl: docs

# See values-trial.yaml.
trial:
  enabled: false
