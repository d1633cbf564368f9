"""The baselines decode and aggregate with phasecast's code, so that only the engines differ.

Each is run as `python -m benchmarks.engines.NAME BROKERS SOURCE_TOPIC SINK_TOPIC STATE_DIRECTORY`.
Bytewax requires Python 3.12, so this module and its imports must run on that version.
"""

import sys

import msgspec

from phasecast.features.host import compute_host_features
from phasecast.features.packed_samples import pack_sample
from phasecast.schemas.metrics import HostSample

BROKERS, SOURCE_TOPIC, SINK_TOPIC, STATE_DIRECTORY = sys.argv[1:5]
_WINDOW_MS = 5000
decode_sample = msgspec.json.Decoder(HostSample).decode


def get_window_end_ms(sample: HostSample) -> int:
    """Return the end of the window that contains `sample`."""
    return sample.time_ms + -sample.time_ms % _WINDOW_MS


def pack_row(sample: HostSample) -> bytes:
    """Pack `sample` into a row of a window's buffer."""
    return pack_sample(int(sample.host[4:]), 1000, sample)


def encode_window(cluster: str, end_ms: int, rows: bytes) -> bytes:
    """Aggregate a window and encode it as JSON.

    Args:
        cluster: The cluster's name.
        end_ms: The end of the window.
        rows: The concatenated output of `pack_row`.
    """
    features = compute_host_features([rows])[0].values
    return msgspec.json.encode({"cluster": cluster, "end_ms": end_ms, "features": features})


def report_ready() -> None:
    """Tell the benchmark to start counting CPU time."""
    print("ready", flush=True)
