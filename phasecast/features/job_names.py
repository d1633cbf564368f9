"""The name of a recurring job: that of its runs, with dates, numbers and ids masked."""

import re
from functools import lru_cache

_UUID = re.compile(r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}")
_TOKEN = re.compile(r"[^\W_]+")
_HEX_ID = re.compile(r"(?=.*\d)[0-9a-f]{6,}|[a-f]{8,}")
_DATE_WORD = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?"
    r"|thu(rsday)?|sat(urday)?|[ap]m|utc|gmt|z|st|nd|rd|th"
)
_MASK_SEQUENCE = re.compile(r"#(?:[\W_]*#)+")


@lru_cache(maxsize=4096)
def mask_name(name: str) -> str:
    """Return `name` in lower case, with "#" for each sequence of dates, numbers and ids."""
    masked = _TOKEN.sub(lambda match: _mask_token(match[0]), _UUID.sub("#", name.casefold()))
    return _MASK_SEQUENCE.sub("#", masked)


def _mask_token(token: str) -> str:
    prefix, *rest = re.split(r"\d+", token)
    if _HEX_ID.fullmatch(token) or (_DATE_WORD.fullmatch(prefix) and not any(rest)):
        return "#"
    if len(rest) > 1:  # a random suffix such as x7k2p, or a word and a time: load20250304t1000
        return f"{prefix}#" if len(prefix) > 3 else "#"
    return "#".join("" if _DATE_WORD.fullmatch(word) else word for word in (prefix, *rest))
