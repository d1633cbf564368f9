"""Typed data only: messages, labels and settings."""
