import os

import pytest

from lab.corpus import create_spark_session
from phasecast.readers.spark.layouts import find_logs
from phasecast.readers.spark.log import read_application

pytestmark = pytest.mark.lab


@pytest.mark.parametrize("codec", ["lz4", "lzf", "snappy", "zstd"])
def test_complete_and_truncated_logs_are_read_with_every_codec(codec, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "master": "local[2]",
        "eventLog.compression.codec": codec,
        "eventLog.rolling.enabled": False,
    }
    with create_spark_session(tmp_path, settings, "codecs") as spark:
        spark.range(0, 300, 1, 300).write.format("noop").mode("overwrite").save()
    [log] = find_logs(str(tmp_path))
    full = read_application(log)
    assert (log.path.endswith(codec), full.complete, len(full.tasks)) == (True, True, 300)
    os.truncate(log.path, log.size * 3 // 4)
    truncated = read_application(log)
    assert not truncated.complete
    assert 0 < len(truncated.tasks) < 300
