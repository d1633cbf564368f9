"""The base type of everything in a processor's snapshot."""

from msgspec import Struct


class StoredState(Struct, forbid_unknown_fields=True):
    """Part of a snapshot. A field renamed without a migration is an error, not a silent reset."""
