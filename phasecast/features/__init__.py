"""Window aggregates and model inputs."""
