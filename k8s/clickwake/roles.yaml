# What each role runs and may reach. The templates read this; it is not for users to change.

# Each pod's containers, besides Triton's server.
pods:
  worker: [worker]
  archiver: [archiver]
  api: [api]
  triton: [loader]
  ledger: [ledger, ledgerApi]
  trainer: [trainer]
  tuner: [tuner]
  setup: [setup]

# `uses` chooses a container's keys of the Secret, and its pod's network policy.
containers:
  worker:
    args: [worker]
    uses: [kafka, redis, store, triton, pseudonyms]
    ports: {monitor: 9100}
  archiver:
    args: [archiver]
    uses: [kafka, redis, mysql, store, pseudonyms]
    ports: {monitor: 9100}
  api:
    args: [api]
    uses: [kafka, redis, mysql, store, triton, ledger, chain, pseudonyms, tokens]
    ports: {monitor: 9100, http: 8080}
    drains: true
  loader:
    args: [loader]
    uses: [store, loading]
    ports: {monitor: 9100}
    drains: true
  ledger:
    args: [ledger, run]
    uses: [kafka, mysql, chain, signing, keys, pseudonyms]
    ports: {monitor: 9100}
  ledgerApi:
    args: [api, --ledger]
    uses: [kafka, redis, mysql, store, chain, keys, pseudonyms, tokens]
    ports: {monitor-api: 9101, http: 8080}
  trainer:
    image: trainer
    args: [trainer]
    uses: [mysql, store, pseudonyms, studies]
    ports: {monitor: 9100}
  tuner:
    image: trainer
    args: [tuner]
    uses: [mysql, store, pseudonyms, studies]
  setup:
    args: [setup]
    uses: [kafka, mysql, chain, signing]

# The Secret's keys, and whether each may be left out.
secrets:
  kafka: {CLICKWAKE_KAFKA__SASL__PASSWORD: optional}
  redis: {CLICKWAKE_REDIS__URL: required, CLICKWAKE_REDIS__PASSWORD: optional}
  mysql: {CLICKWAKE_MYSQL__URL: required, CLICKWAKE_MYSQL__PASSWORD: optional}
  store: {AWS_ACCESS_KEY_ID: optional, AWS_SECRET_ACCESS_KEY: optional}
  chain: {CLICKWAKE_CHAIN__URL: required}
  signing: {CLICKWAKE_CHAIN__PRIVATE_KEY: required}
  keys: {CLICKWAKE_LEDGER__MASTER_SECRET: required}
  pseudonyms: {CLICKWAKE_PRIVACY__SECRET: required}
  loading: {CLICKWAKE_TRITON__TOKEN: required}
  studies: {CLICKWAKE_TUNING__STORAGE: optional}
  monitor: {CLICKWAKE_MONITOR__TOKEN: required}
  tokens:
    CLICKWAKE_API__RANKING_TOKENS: optional
    CLICKWAKE_API__PRIVACY_TOKENS: optional
    CLICKWAKE_API__ADMIN_TOKENS: optional

# The settings that follow from the chart's own layout. Each is a template.
wiring:
  triton: {CLICKWAKE_TRITON__URL: "{{ .Release.Name }}-triton:8001"}
  loading: {CLICKWAKE_TRITON__URL: "127.0.0.1:8001"}
  ledger: {CLICKWAKE_API__LEDGER_URL: "http://{{ .Release.Name }}-ledger:8080"}
  keys: {CLICKWAKE_LEDGER__KEYS: /keys/ledger-keys}
  monitor: {CLICKWAKE_MONITOR__HOST: 0.0.0.0}
  tokens: {CLICKWAKE_API__HOST: 0.0.0.0, CLICKWAKE_API__PORT: "8080"}
