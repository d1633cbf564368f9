"""Parsing of the timestamps in nmon's ZZZZ rows, also as spreadsheets rewrite them."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from phasecast.readers.local_time import LocalClock
from phasecast.schemas.errors import PhasecastError

_TIMESTAMP = re.compile(rb"(\d\d?:\d\d):([0-5]\d)(.*)")
_SUFFIX = re.compile(r"(?:\.0+)?\s*(?:([AP])\.?M\.?)?\s*(?:,([^,]*))?,*", re.IGNORECASE)
_UNAMBIGUOUS_FORMATS = ("%d-%b-%Y", "%d-%b-%y", "%Y-%m-%d", "%b-%d-%Y", "%d-%B-%Y", "%B-%d-%Y")
_DAY_FIRST_FORMATS = ("%d-%m-%y", "%d-%m-%Y")
_MONTH_FIRST_FORMATS = ("%m-%d-%y", "%m-%d-%Y")
_YEAR_FIRST_FORMATS = ("%y-%m-%d",)
_DATE_IN_FILE_NAME = re.compile(r"_(\d\d)(\d\d)(\d\d)_\d{4}[^/]*$")  # host_250304_1000.nmon
_MAX_SUFFIX_BYTES = 64
_ROLLOVER_THRESHOLD = timedelta(hours=12)


class NmonClock:
    """Parses the successive timestamps of one nmon file.

    A date such as 03/04/25 is resolved by the previous row's date, `AAA,date` or the file name.

    Args:
        zone: The zone of the file's local times. None is the system's.
        file_name: The file's name, in which nmon puts the start date.
    """

    def __init__(self, zone: tzinfo | None, file_name: str) -> None:
        self._clock, self._file_name = LocalClock(zone), file_name
        self._start_date = ""
        self._last_time: datetime | None = None
        self._minute: tuple[bytes, bytes] | None = None
        self._minute_ms = 0

    def set_start_date(self, text: str) -> None:
        """Set `text`, the value of `AAA,date`."""
        self._start_date = text

    def parse_timestamp(self, timestamp: bytes) -> int | None:
        """Convert a ZZZZ row's `timestamp` to epoch milliseconds, or None if it is malformed."""
        if not (match := _TIMESTAMP.fullmatch(timestamp)):
            return None
        minute, second, suffix = match.groups()
        if (minute, suffix) != self._minute:
            if not (local_time := self._parse_minute(minute, suffix)):
                return None
            self._minute, self._minute_ms = (minute, suffix), self._clock.to_epoch_ms(local_time)
            self._last_time = local_time
        return self._minute_ms + int(second) * 1000

    def _parse_minute(self, minute: bytes, suffix: bytes) -> datetime | None:
        hours, minutes = map(int, minute.split(b":"))
        match = _SUFFIX.fullmatch(suffix[:_MAX_SUFFIX_BYTES].decode(errors="replace"))
        if not match or hours > 23 or minutes > 59:
            return None
        if meridiem := match[1]:
            hours = hours % 12 + 12 * (meridiem.upper() == "P")
        time_of_day = time(hours, minutes)
        if match[2] and match[2].strip():
            day = self._resolve_date(match[2])
            return datetime.combine(day, time_of_day) if day else None
        if not self._last_time:  # AIX v8b has only AAA,date, with the day first
            days = _parse_dates(self._start_date)
            return datetime.combine(days[0], time_of_day) if days else None
        local_time = datetime.combine(self._last_time, time_of_day)
        has_rolled_over = self._last_time - local_time > _ROLLOVER_THRESHOLD
        return local_time + timedelta(days=1) if has_rolled_over else local_time

    def _resolve_date(self, text: str) -> date | None:
        days = _parse_dates(text)
        if reference := self._get_reference_date():
            days += _parse_dates(text, _YEAR_FIRST_FORMATS)
            return min(days, key=lambda day: abs(day - reference), default=None)
        if len(days) > 1:
            raise PhasecastError(
                f"{self._file_name}: the date {text!r} is either {days[0]} or {days[1]}",
                "write the date in its AAA,date row as YYYY-MM-DD",
            )
        return days[0] if days else None

    def _get_reference_date(self) -> date | None:
        if self._last_time:
            return self._last_time.date()
        days = _parse_dates(self._start_date)
        if match := _DATE_IN_FILE_NAME.search(self._file_name):
            named_days = _parse_dates("-".join(match.groups()), _YEAR_FIRST_FORMATS)
            if named_days and named_days[0] in days + _parse_dates(
                self._start_date, _YEAR_FIRST_FORMATS
            ):
                return named_days[0]
        return days[0] if len(days) == 1 else None


@lru_cache(maxsize=64)
def _parse_dates(text: str, formats: tuple[str, ...] = ()) -> tuple[date, ...]:
    """Return the distinct dates that `text` can mean, with the day-first reading first."""
    if not formats:
        formats = _UNAMBIGUOUS_FORMATS + _DAY_FIRST_FORMATS
        if "." not in text:  # no locale writes month.day.year
            formats += _MONTH_FIRST_FORMATS
    normalized = "-".join(re.findall(r"\w+", text[:40]))
    days = []
    for date_format in formats:
        with suppress(ValueError):
            days.append(datetime.strptime(normalized, date_format).date())
    return tuple(day for day in dict.fromkeys(days) if 1971 < day.year < 9000)
