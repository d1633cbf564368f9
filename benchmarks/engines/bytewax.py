"""Bytewax, through its batch operators, which are several times faster than its windows."""

from datetime import timedelta
from pathlib import Path

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.run import cli_main

from benchmarks.engines import common
from benchmarks.engines.common import decode_sample, get_window_end_ms, pack_row


def group_by_cluster(records: list) -> list:
    """Group the values of `records` by key, as (cluster, (cluster, values))."""
    groups: dict[bytes, list] = {}
    for record in records:
        groups.setdefault(record.key, []).append(record.value)
    return [(key.decode(), (key.decode(), values)) for key, values in groups.items()]


class WindowLogic(op.StatefulBatchLogic):
    """One cluster's open window, restored from `snapshot` if there is one."""

    def __init__(self, snapshot: tuple[int, bytes] | None) -> None:
        self.end_ms, self.rows = (
            (snapshot[0], bytearray(snapshot[1])) if snapshot else (0, bytearray())
        )
        common.report_ready()

    def on_batch(self, groups: list) -> tuple[list, bool]:
        """Buffer the samples in `groups`, and emit the windows that they close."""
        closed_windows = []
        for cluster, values in groups:
            for sample in map(decode_sample, values):
                if sample.time_ms > self.end_ms:
                    if self.rows:
                        closed_windows.append(
                            common.encode_window(cluster, self.end_ms, bytes(self.rows))
                        )
                    self.end_ms, self.rows = get_window_end_ms(sample), bytearray()
                self.rows += pack_row(sample)
        return closed_windows, self.RETAIN

    def snapshot(self) -> tuple[int, bytes]:
        """Return the state for Bytewax's recovery store."""
        return self.end_ms, bytes(self.rows)


flow = Dataflow("windows")
config = {"fetch.queue.backoff.ms": 10}
source = KafkaSource([common.BROKERS], [common.SOURCE_TOPIC], batch_size=5000, add_config=config)
grouped = op.flat_map_batch("group", op.input("in", flow, source), group_by_cluster)
windows = op.map(
    "wrap", op.stateful_batch("window", grouped, WindowLogic), lambda pair: KafkaSinkMessage(*pair)
)
op.output("out", windows, KafkaSink([common.BROKERS], common.SINK_TOPIC))
init_db_dir(Path(common.STATE_DIRECTORY), 1)
cli_main(
    flow,
    epoch_interval=timedelta(seconds=3),
    recovery_config=RecoveryConfig(Path(common.STATE_DIRECTORY)),
)
