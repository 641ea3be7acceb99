# Everything in one namespace, with nothing replicated. It needs the Strimzi operator, version 1.

secret: trial
tlsSecret: trial-cluster-ca-cert
sharedClaim: trial-data

settings:
  registry: /data/registry
  archive: {location: /data/archive, flush_every_s: 5}
  kafka:
    brokers: [trial-kafka-bootstrap:9093]
    tls: {ca: /etc/clickwake/tls/ca.crt}
  topics: {partitions: 3}
  # The first contract of Anvil's first account.
  chain: {contract: "0x5FbDB2315678afecb367f032d93F642f64180aa3"}

defaults:
  # The roles keep to one node, so that any kind of volume can be shared.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector: {matchLabels: {app.kubernetes.io/name: clickwake}}

worker: {replicas: 1, kafkaUser: trial-worker, resources: &small {requests: {cpu: 100m, memory: 384Mi}}}
archiver: {replicas: 1, kafkaUser: trial-archiver, resources: {requests: {cpu: 100m, memory: 384Mi, ephemeral-storage: 1Gi}}}
api: {replicas: 1, kafkaUser: trial-api, resources: *small}
triton: {replicas: 1, resources: *small}
ledger: {kafkaUser: trial-ledger, keys: {size: 1Gi}, resources: *small}
ledgerApi: {kafkaUser: trial-api, resources: *small}
trainer: {resources: {requests: {cpu: 500m, memory: 1Gi}}}
setup: {kafkaUser: trial-setup}

networkPolicy:
  egress:
    kafka: [{to: [{podSelector: {matchLabels: {strimzi.io/cluster: trial}}}], ports: [{port: 9093}]}]
    redis: [{to: [{podSelector: {matchLabels: {app.kubernetes.io/component: redis}}}], ports: [{port: 6379}]}]
    mysql: [{to: [{podSelector: {matchLabels: {app.kubernetes.io/component: mysql}}}], ports: [{port: 3306}]}]
    chain: [{to: [{podSelector: {matchLabels: {app.kubernetes.io/component: chain}}}], ports: [{port: 8545}]}]
    store: []

trial:
  enabled: true
  servers:
    redis:
      image: redis:8
      user: 999
      port: 6379
      args: [redis-server, --dir, /state, --save, 60 1, --requirepass, $(PASSWORD)]
      secrets: {PASSWORD: CLICKWAKE_REDIS__PASSWORD}
    mysql:
      image: mysql:9.6
      user: 999
      port: 3306
      args: [mysqld, --datadir=/state/mysql, --performance-schema=OFF]
      env: {MYSQL_DATABASE: clickwake, MYSQL_USER: clickwake, MYSQL_RANDOM_ROOT_PASSWORD: "yes"}
      secrets: {MYSQL_PASSWORD: CLICKWAKE_MYSQL__PASSWORD}
    chain:
      image: ghcr.io/foundry-rs/foundry:v1.7.1
      user: 1000
      port: 8545
      command: [anvil]
      args:
        - --host=0.0.0.0
        - --slots-in-an-epoch=0
        - --state=/state/anvil.json
        - --state-interval=5
        - --prune-history=64
        - --no-cors
        - --quiet

  topics:
    clickwake.events: {retention.ms: "604800000", message.timestamp.type: LogAppendTime}
    clickwake.predictions.click: {retention.ms: "604800000"}
    clickwake.dead-letters: {retention.ms: "604800000"}
    clickwake.privacy: {retention.ms: "345600000"}
    clickwake.predictions.interest: {cleanup.policy: compact, max.compaction.lag.ms: "86400000"}
    clickwake.aliases: {cleanup.policy: compact, max.compaction.lag.ms: "86400000"}
    clickwake.consent: {cleanup.policy: compact}

  # The rights of docs/security.md. Each user may also describe every topic. A last `*` makes a prefix.
  users:
    trial-worker:
      topic:
        Read: [clickwake.events, clickwake.consent, clickwake.predictions.interest]
        Write: [clickwake.predictions.*, clickwake.dead-letters, clickwake.consent, clickwake.privacy]
      group:
        Read: [clickwake.worker]
    trial-archiver:
      topic:
        Read: [clickwake.events, clickwake.predictions.click, clickwake.consent, clickwake.aliases]
        Write: [clickwake.aliases]
      group:
        Read: [clickwake.archiver, clickwake.catalogue]
    trial-ledger:
      topic:
        Read: [clickwake.privacy]
      group:
        Read: [clickwake.ledger]
    trial-api:
      topic:
        Read: [clickwake.*]
        Write: [clickwake.events, clickwake.privacy]
        DescribeConfigs: [clickwake.*]
      group:
        Describe: [clickwake.*]
    trial-setup: {}
