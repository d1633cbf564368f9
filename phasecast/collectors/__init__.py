"""Collectors: one `Source` per kind of input, and the runner that delivers its messages."""
