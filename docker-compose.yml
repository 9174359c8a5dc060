# Every stage as its own service, with the servers that they need. See docs/deployment.md.
#   ETH_RPC_URL=https://… docker compose up --build -d
name: varve

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-stage: &stage
  build: .
  init: true
  read_only: true
  restart: unless-stopped
  stop_grace_period: 60s # A sink stores what it holds before it exits.
  volumes:
    - cache:/home/node/.cache
  tmpfs:
    - /tmp
  environment:
    ETH_RPC_URL: ${ETH_RPC_URL:?Set it to the URL of a node}
    KAFKA_BROKERS: kafka:19092
    SCHEMA_REGISTRY_URL: http://registry:8081
    DATABASE_URL: postgres://varve:${POSTGRES_PASSWORD:-varve-local}@postgres:5432/varve
    VARVE_LAKE: s3://varve/warehouse
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: varve-user
    AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:-varve-local}
    AWS_REGION: us-east-1
  depends_on:
    kafka: { condition: service_healthy }
    registry: { condition: service_healthy }
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }
  healthcheck:
    <<: *health
    test: [CMD, node, -e, "fetch('http://127.0.0.1:9400/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

services:
  follower:
    <<: *stage
    command: follow --port 9400 --host 0.0.0.0

  gate:
    <<: *stage
    command: gate --port 9400 --host 0.0.0.0

  sink:
    <<: *stage
    command: sink --port 9400 --host 0.0.0.0

  projector:
    <<: *stage
    command: project --port 9400 --host 0.0.0.0

  console:
    <<: *stage
    command: console --port 9400 --host 0.0.0.0
    ports: ["127.0.0.1:9400:9400"]

  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  registry:
    image: confluentinc/cp-schema-registry:8.1.1
    restart: unless-stopped
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
      SCHEMA_REGISTRY_KAFKASTORE_TOPIC_REPLICATION_FACTOR: 1
    depends_on:
      kafka: { condition: service_healthy }
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8081"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: varve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-varve-local}
    volumes: [postgres:/var/lib/postgresql/data]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, varve]

  s3:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    restart: unless-stopped
    # On a single drive, each top-level directory is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/varve && exec minio server /data]
    environment:
      MINIO_ROOT_USER: varve-user
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:-varve-local}
      MINIO_UPDATE: "off"
    volumes: [s3:/data]
    ports: ["127.0.0.1:9000:9000"]
    healthcheck:
      <<: *health
      test: [CMD, mc, ready, local]

volumes:
  cache:
  kafka:
  postgres:
  s3:
