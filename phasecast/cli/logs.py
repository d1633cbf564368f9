"""Errors and log lines on standard error, with untrusted text escaped."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

from typer import TyperException

from phasecast.cli.printing import escape_control_characters


class _EscapingFormatter(logging.Formatter):
    """Keeps a message on one line, and a traceback on its own lines."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return escape_control_characters(super().formatMessage(record))

    def formatException(self, exc_info: Any) -> str:
        return _escape_lines(super().formatException(exc_info))


def configure_logging() -> None:
    """Send log records and warnings to standard error, through the escaping formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter("phasecast: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("phasecast").setLevel(logging.INFO)


def print_usage_error(error: TyperException, arguments: Sequence[str]) -> None:
    """Print `error`, masking any of the command's `arguments` that could be a URL with a secret."""
    for argument in sorted(arguments, key=len, reverse=True):
        if "@" in argument or "?" in argument:
            for spelling in (argument, repr(argument)[1:-1]):
                error.message = error.message.replace(spelling, "***")
    error.message = _escape_lines(error.message)
    if show := getattr(error, "show", None):
        show()
    else:
        print(error.format_message(), file=sys.stderr)


def _escape_lines(text: str) -> str:
    return "\n".join(map(escape_control_characters, text.split("\n")))
