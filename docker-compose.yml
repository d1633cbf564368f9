# docker compose --profile demo up, then open http://localhost:8765
name: phasecast

x-phasecast: &phasecast
  build: .
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    PHASECAST_BROKERS: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy

# Spark writes logs as 0660 in 0770 directories, owned by whoever ran the job, so no single user
# or group can read them all. setpriv switches to the image's user and keeps one capability,
# DAC_OVERRIDE, which cannot modify the logs or the image because both are mounted read-only.
# DAC_READ_SEARCH is not a safer choice: it allows open_by_handle_at on the host's files.
x-spark: &spark
  <<: *phasecast
  user: root
  cap_add: [DAC_OVERRIDE, SETGID, SETUID]
  read_only: true
  tmpfs: [/tmp]
  entrypoint:
    - setpriv
    - --reuid=10001
    - --regid=10001
    - --groups=${SPARK_LOGS_GID:-10001} # for NFS, whose server ignores capabilities
    - --inh-caps=+dac_override
    - --ambient-caps=+dac_override
    - phasecast
  healthcheck:
    disable: true # these services have no HTTP endpoint, and exit on failure
  volumes:
    - ${SPARK_LOGS:-./phasecast/samples/spark}:/spark-logs:ro
    - catalog:/catalog

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      timeout: 10s
      retries: 12

  worker: # add workers with --scale worker=3
    <<: *phasecast
    command: [worker, --model, /model]
    volumes: ["model:/model:ro"]

  trainer: # CLUSTER=prod docker compose --profile train up
    <<: *phasecast
    profiles: [train]
    build:
      context: .
      args: { EXTRAS: "[train]" }
    healthcheck:
      disable: true
    command: [train, --cluster, "${CLUSTER:-demo}", --since, 24h, --every, 24h, --out, /model]
    volumes: ["model:/model"]

  dashboard:
    <<: *phasecast
    command: [dashboard]
    ports: ["127.0.0.1:8765:8765"]

  spark-collector:
    <<: *spark
    command: [collect, spark, /spark-logs, --follow, --state-dir, /catalog]

  spark-consumer:
    <<: *spark
    command: [spark, consume, --root, /spark-logs, --catalog, /catalog/catalog.db]

  demo:
    <<: *phasecast
    profiles: [demo]
    restart: "no"
    healthcheck:
      disable: true
    command: [collect, recording, /recording, --cluster, demo]
    volumes: ["./phasecast/samples/stream:/recording:ro"]

volumes:
  kafka:
  catalog:
  model:
