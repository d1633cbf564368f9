"""The timestamp of a log line, in log4j's usual layouts and behind a log shipper's prefix."""

import re
from datetime import datetime

from phasecast.readers.local_time import LocalClock

_TIMESTAMP = re.compile(
    r"(?<![\d/])"
    r"(?P<date>\d{4}[-/]\d\d[-/]\d\d"  # ISO8601
    r"|\d\d/\d\d/\d\d"  # Hadoop's console appender: yy/MM/dd
    r"|\d\d[ -][A-Za-z]{3}[ -]\d{4})"  # DATE
    r"[ T](?P<time>\d\d:\d\d:\d\d(?:[,.]\d{1,9})?)"
    r"(?:(?: ?(?:UTC|GMT))?(?P<offset>[+-]\d\d(?::?\d\d)?| [+-]\d\d:?\d\d)|(?P<utc>Z| UTC| GMT)\b)?"
)
_MAX_PREFIX_LENGTH = 200


def find_timestamp(line: str) -> re.Match[str] | None:
    """Find the first timestamp near the start of `line`."""
    return _TIMESTAMP.search(line, 0, _MAX_PREFIX_LENGTH)


def convert_timestamp(match: re.Match[str], clock: LocalClock) -> int | None:
    """Convert `match` to epoch milliseconds, by `clock` if it has no offset. None is invalid."""
    offset = "Z" if match["utc"] else (match["offset"] or "").strip()
    try:
        parsed = datetime.fromisoformat(f"{_normalize_date(match['date'])}T{match['time']}{offset}")
    except ValueError:
        return None
    if not 1971 < parsed.year < 9000:
        return None
    return round(parsed.timestamp() * 1000) if offset else clock.to_epoch_ms(parsed)


def _normalize_date(text: str) -> str:
    if len(text) == len("31 Jan 2024"):
        return datetime.strptime(text.replace("-", " "), "%d %b %Y").date().isoformat()
    return ("20" + text if len(text) == len("24/01/31") else text).replace("/", "-")
