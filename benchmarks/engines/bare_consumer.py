"""The upper bound: a confluent-kafka loop with no stream engine and no recovery."""

from confluent_kafka import Consumer, Producer

from benchmarks.engines import common
from benchmarks.engines.common import decode_sample, get_window_end_ms, pack_row

client_config = {"bootstrap.servers": common.BROKERS}
consumer_config = {
    "group.id": common.SINK_TOPIC,
    "auto.offset.reset": "earliest",
    "fetch.queue.backoff.ms": 10,
}
consumer, producer = Consumer(client_config | consumer_config), Producer(client_config)
consumer.subscribe([common.SOURCE_TOPIC], on_assign=lambda *_: common.report_ready())
open_windows: dict[str, tuple[int, bytearray]] = {}
while True:
    for record in consumer.consume(5000, 0.1):
        sample = decode_sample(record.value() or b"")
        end_ms, rows = open_windows.get(sample.cluster, (0, b""))
        if sample.time_ms > end_ms:
            if rows:
                producer.produce(
                    common.SINK_TOPIC, common.encode_window(sample.cluster, end_ms, bytes(rows))
                )
            _, rows = open_windows[sample.cluster] = get_window_end_ms(sample), bytearray()
        rows += pack_row(sample)
