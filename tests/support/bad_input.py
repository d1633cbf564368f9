"""Records that a worker must reject: the key, the value, and a substring of the reason."""

from phasecast.schemas.serialization import encode_json
from tests.support.factories import make_sample

VALID_VALUE = encode_json(make_sample(1, cpu=50.0, host="bad"))
BAD_RECORDS = [
    (b"c", VALID_VALUE[:30], "truncated"),
    (b"c", VALID_VALUE.replace(b"50.0", b'"high"'), "cpu_pct"),
    (b"c", VALID_VALUE.replace(b"50.0", b"NaN"), "malformed"),
    (b"c", encode_json(make_sample(1, net_read_bytes_per_s=-1)), "net_read_bytes_per_s"),
    (b"c", VALID_VALUE.replace(b'"v":1', b'"v":2'), "unknown version"),
    (b"c", VALID_VALUE.replace(b'"host",', b'"guest",'), "type"),
    (b"c", VALID_VALUE.replace(b"bad", b"\xff"), "UTF-8"),
    (b"other", VALID_VALUE, "record key is 'other'"),
    (None, VALID_VALUE, "no key"),
    (b"c", b"", "empty"),
    (b"c", None, "empty"),
    (b"c", VALID_VALUE + b" " * 1_000_000, "limit"),
    (b"c", VALID_VALUE[:-1] + b',"x":' + b"[" * 900_000, "nested"),
]
