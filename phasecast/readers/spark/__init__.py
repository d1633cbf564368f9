"""Spark event logs: discovery, decompression and parsing."""
