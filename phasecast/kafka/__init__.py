"""Kafka clients built on confluent-kafka: configuration, topics, producer and consumer."""
