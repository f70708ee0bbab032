# One broker, and a consumer that stores the topic orders as Parquet in a volume.
#
#   docker compose up --build --detach
#   echo '{"id": 1, "total": 9.5}' | docker compose exec -T kafka \
#     /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:9092 --topic orders
#   sleep 15; docker compose cp sink:/local/out .
services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic orders
      interval: 10s
      start_period: 60s

  sink:
    build: ../..
    command: [consume, --config, /config.json, --listen, ":8080"]
    environment:
      KAFKA_BROKERS: kafka:9092
    # A new volume belongs to root.
    user: "0"
    working_dir: /local
    volumes:
      - ./parquet.json:/config.json:ro
      - lake:/local
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      kafka:
        condition: service_healthy
    restart: on-failure
    stop_grace_period: 1m

volumes:
  lake:
