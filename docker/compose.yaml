# All of Clickwake on one machine. docs/deploy.md has the commands, and how to make SECRET and API_TOKEN.
name: clickwake

x-stream: &stream
  CLICKWAKE_KAFKA__BROKERS: kafka:9092
  CLICKWAKE_REDIS__URL: redis://redis:6379
  CLICKWAKE_TRITON__URL: triton:8001
  CLICKWAKE_TRITON__TOKEN: &secret ${SECRET:?see docs/deploy.md}

x-settings: &settings
  <<: *stream
  CLICKWAKE_REGISTRY: /data/registry
  CLICKWAKE_ARCHIVE__LOCATION: /data/archive
  CLICKWAKE_ARCHIVE__FLUSH_EVERY_S: 5
  CLICKWAKE_ARCHIVE__PURGE_EVERY_S: 0
  CLICKWAKE_MYSQL__URL: mysql://clickwake@mysql:3306/clickwake
  CLICKWAKE_MYSQL__PASSWORD: *secret
  CLICKWAKE_PRIVACY__SECRET: *secret
  CLICKWAKE_LEDGER__MASTER_SECRET: *secret
  CLICKWAKE_LEDGER__KEYS: /keys/ledger-keys
  CLICKWAKE_CHAIN__URL: http://chain:8545
  CLICKWAKE_CHAIN__CHECKPOINT_INTERVAL_S: 1
  # Anvil's first account, whose key is public, and its first contract.
  CLICKWAKE_CHAIN__PRIVATE_KEY: "0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80"
  CLICKWAKE_CHAIN__CONTRACT: "0x5FbDB2315678afecb367f032d93F642f64180aa3"

x-role: &role
  # Each service names an image of its own, built from the same layers.
  build: {context: .., dockerfile: docker/Dockerfile, target: roles}
  environment: *settings
  volumes: [data:/data, keys:/keys]
  depends_on: {setup: {condition: service_completed_successfully}}
  restart: on-failure
  stop_grace_period: 35s

x-trainer: &trainer
  <<: *role
  build: {context: .., dockerfile: docker/Dockerfile, target: trainer}
  restart: "no"

services:
  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, localhost:9092, --list]
      <<: &patient {interval: 1m, timeout: 30s, start_period: 3m, start_interval: 2s}

  redis:
    image: redis:8
    volumes: [redis:/data]

  mysql:
    image: mysql:9.6
    environment:
      MYSQL_DATABASE: clickwake
      MYSQL_USER: clickwake
      MYSQL_PASSWORD: *secret
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: [mysql:/var/lib/mysql]
    healthcheck:
      # Over TCP, as the server that sets up a new database has only a socket.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      <<: *patient

  chain:
    image: ghcr.io/foundry-rs/foundry:v1.7.1
    entrypoint: [anvil]
    command:
      - --host=0.0.0.0
      - --slots-in-an-epoch=0
      - --state=/tmp/anvil.json
      - --state-interval=5
      - --prune-history=64
      - --no-cors
      - --quiet
    # At a folder that its user may write to.
    volumes: [chain:/tmp]
    healthcheck:
      test: [CMD, cast, chain-id]
      <<: *patient

  triton:
    build: {context: .., dockerfile: docker/Dockerfile, target: triton}
    command:
      - tritonserver
      - --model-repository=/models
      - --model-control-mode=explicit
      - --strict-readiness=false
      - --exit-timeout-secs=5
      - --allow-http=false
      - --grpc-restricted-protocol=model-repository,shared-memory,trace,logging:loader=${SECRET}
    shm_size: 1g
    restart: on-failure

  setup:
    <<: *role
    command: [setup]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}
      mysql: {condition: service_healthy}
      chain: {condition: service_healthy}
      redis: {condition: service_started}
      triton: {condition: service_started}

  worker: {<<: *role, command: [worker]}
  loader: {<<: *role, command: [loader]}
  archiver: {<<: *role, command: [archiver]}
  ledger: {<<: *role, command: [ledger, run]}
  trainer: {<<: *trainer, command: [trainer], restart: on-failure}

  api:
    <<: *role
    command: [api]
    environment:
      <<: *settings
      CLICKWAKE_API__HOST: 0.0.0.0
      CLICKWAKE_API__RANKING_TOKENS: &token ${API_TOKEN:?see docs/deploy.md}
      CLICKWAKE_API__PRIVACY_TOKENS: *token
      CLICKWAKE_API__ADMIN_TOKENS: *token
    ports: ["127.0.0.1:8080:8080"]

  # Any other command: docker compose run --rm clickwake doctor
  clickwake: {<<: *trainer, profiles: [tools], working_dir: /data}

  # It works under names of its own, and keeps its ledger apart, in servers that it downloads into `cache`.
  demo:
    <<: *trainer
    profiles: [tools]
    entrypoint: [clickwake, demo]
    environment: {<<: *stream, CLICKWAKE_CACHE_DIR: /cache}
    volumes: [cache:/cache]

volumes: {kafka: {}, redis: {}, mysql: {}, chain: {}, data: {}, keys: {}, cache: {}}
