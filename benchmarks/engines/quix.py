"""Quix Streams, with each cluster's open window in its state store."""

from quixstreams import Application, State

from benchmarks.engines import common
from benchmarks.engines.common import decode_sample, get_window_end_ms, pack_row

_CHUNK_BYTES = 2048  # the store copies a value on each write, so values are kept short


def process_sample(value: bytes, state: State) -> list[bytes]:
    """Buffer the sample in `value` in the cluster's `state`, and return any window it closes."""
    sample, closed_windows = decode_sample(value), []
    head = state.get_bytes("head", b"")  # end_ms, chunk count, then the newest rows
    end_ms, chunk_count = int.from_bytes(head[:8]), int.from_bytes(head[8:12])
    if sample.time_ms > end_ms:
        if head:
            rows = b"".join(state.get_bytes(str(index)) for index in range(chunk_count)) + head[12:]
            closed_windows.append(common.encode_window(sample.cluster, end_ms, rows))
        else:
            common.report_ready()
        head = get_window_end_ms(sample).to_bytes(8) + bytes(4)
    elif len(head) > _CHUNK_BYTES:
        state.set_bytes(str(chunk_count), head[12:])
        head = head[:8] + (chunk_count + 1).to_bytes(4)
    state.set_bytes("head", head + pack_row(sample))
    return closed_windows


app = Application(
    common.BROKERS,
    consumer_group=common.SINK_TOPIC,
    auto_offset_reset="earliest",
    state_dir=common.STATE_DIRECTORY,
    commit_interval=3,
    loglevel="WARNING",
)
metrics = app.dataframe(app.topic(common.SOURCE_TOPIC, value_deserializer="bytes"))
metrics.apply(process_sample, stateful=True, expand=True).to_topic(
    app.topic(common.SINK_TOPIC, value_serializer="bytes")
)
app.run()
