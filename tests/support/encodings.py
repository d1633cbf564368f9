"""Encodings of a text file that every reader accepts, and a helper that reads metric files."""

import gzip
import re

from phasecast.readers.merge import merge_recordings
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.metrics import HostSample


def read_metrics(*paths, timezone="UTC", interfaces=None):
    input_files = find_input_files(
        paths, METRIC_FILE_KINDS, RecordingMetadata(timezone=timezone, interfaces=interfaces)
    )
    return [message for batch in merge_recordings(input_files, "c") for message in batch]


def convert_to_crlf(content):
    return re.sub(rb"\r?\n", b"\r\n", content)


def add_bom(content):
    return b"\xef\xbb\xbf" + content


def compress_with_gzip(content):
    return gzip.compress(content, 1)


def keep_unchanged(content):
    return content


ANY_TEXT = (keep_unchanged, convert_to_crlf, add_bom, compress_with_gzip)


def read_samples(*paths, **options):
    return [message for message in read_metrics(*paths, **options) if type(message) is HostSample]
