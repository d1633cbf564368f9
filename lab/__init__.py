"""Real Kafka, YARN and Spark on loopback, and the recordings made on them."""
