"""Extraction of the relevant rows from nmon's output, as written or as a spreadsheet saves it.

Only the sections in `_ROW` are matched. That keeps reading fast, and keeps the command lines
in TOP and UARG rows out of messages.
"""

import re
from collections import Counter

Row = tuple[bytes, bytes, bytes]  # the section, the tag or title, and the remaining cells

MAX_ROW_BYTES = 1 << 18

_ROW = re.compile(rb"\n(ZZZZ|CPU_ALL|MEM|NET|DISK(?:READ|WRITE)\d{0,2}+|AAA),([^,\n]*+),(.*+)")
_LINE_WITH_NUL = re.compile(rb"\n[^\n\0]*\0[^\n]*")
_COMPLETE_LAST_LINE = re.compile(rb"(?:ZZZZ,.*-\d{4}|(?!ZZZZ).*[.,]\d)\Z", re.DOTALL)
_FIRST_SEPARATOR = re.compile(rb'AAA"?([,;\t])')
_NATIVE_TRANSLATION = bytes.maketrans(b"\r", b"\n")
_TRANSLATIONS = {  # spreadsheets save with other separators, decimal commas and quotes
    b",": _NATIVE_TRANSLATION,
    b";": bytes.maketrans(b"\r;,", b"\n,."),
    b"\t": bytes.maketrans(b"\r\t,", b"\n,."),
}


class RowScanner:
    """Finds the rows in one file's successive blocks, and counts bad ones in `skip_counts`."""

    def __init__(self, skip_counts: Counter[str]) -> None:
        self._skip_counts = skip_counts
        self._translation: bytes | None = None
        self._partial_line = b"\n"
        self._is_skipping_line = False

    def scan_block(self, block: bytes) -> list[Row]:
        """Return the rows that `block`, of any size, completes."""
        if self._translation is None:
            text = self._partial_line + block
            if not (match := _FIRST_SEPARATOR.search(text)):
                self._partial_line = text[-8:]
                return []
            self._translation, block = _TRANSLATIONS[match[1]], text[match.start() :]
            self._partial_line = b"\n"
        if self._translation is not _NATIVE_TRANSLATION or b"\r" in block or b'"' in block:
            block = block.translate(self._translation, b'"')
        if self._is_skipping_line:
            if (start := block.find(b"\n")) < 0:
                return []
            block, self._is_skipping_line = block[start:], False
        text = self._partial_line + block
        end = text.rfind(b"\n")
        self._partial_line = text[end:]
        if len(self._partial_line) > MAX_ROW_BYTES:
            self._partial_line, self._is_skipping_line = b"\n", True
            self._skip_counts[f"rows over {MAX_ROW_BYTES >> 10} KiB"] += 1
        if b"\0" in text:  # a crash leaves NUL bytes in place of unflushed writes
            text, count = _LINE_WITH_NUL.subn(b"", text[:end])
            self._skip_counts["malformed rows"] += count
        return _ROW.findall(text, 0, end)

    def scan_last_line(self) -> list[Row]:
        """Return the row of an unterminated last line, if its last cell is intact."""
        return self.scan_block(b"\n") if _COMPLETE_LAST_LINE.match(self._partial_line, 1) else []
