"""The Faust agents that run the processors on Kafka, and the Spark batch consumers."""
