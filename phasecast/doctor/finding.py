"""The result of a check."""

from collections.abc import Collection

from msgspec import Struct, field

from phasecast.schemas.errors import PhasecastError

_MAX_LISTED_NAMES = 5


class Finding(Struct, frozen=True):
    """One line of `doctor`'s output.

    Attributes:
        check: The name of the check.
        message: What it found.
        remediation: How to fix it, or None if it is not a problem.
    """

    check: str
    message: str = field(name="says")
    remediation: str | None = field(default=None, name="remedy")

    @classmethod
    def from_error(cls, check: str, error: PhasecastError) -> Finding:
        """Report `error` as a problem that `check` found."""
        return cls(check, error.message, error.remediation or "check the settings")


def format_name_list(names: Collection[str]) -> str:
    """List the first few `names` in sorted order, and count the rest."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(sorted(names)[:_MAX_LISTED_NAMES]) + suffix
