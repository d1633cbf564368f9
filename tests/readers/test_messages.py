import json

import msgspec
import pytest

from phasecast.readers import messages
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.serialization import encode_json
from tests.support import encodings
from tests.support.factories import make_progress, make_sample


@pytest.mark.parametrize("transform", encodings.ANY_TEXT)
def test_messages_are_sorted_by_time_and_invalid_lines_are_counted(
    transform, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(messages, "_MAX_RUN_LENGTH", 2)
    lines = [
        encode_json(make_sample(4)),
        b"",
        encode_json([make_sample(2), make_sample(5)]),
        b"{oops",
        encode_json(make_sample(1)),
    ]
    (tmp_path / "metrics").write_bytes(transform(b"\n".join(lines)))
    assert encodings.read_metrics(tmp_path / "metrics")[:-1] == [
        make_sample(n) for n in (1, 2, 4, 5)
    ]
    assert "skipped 1 invalid message(s), the first on line 4" in caplog.text


SAMPLES = [make_sample(second, interval_ms=1000) for second in range(1, 5)]
RECORDS = msgspec.to_builtins(SAMPLES)


def format_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=2),
        "[" + ",\n".join(map(json.dumps, RECORDS)) + "]",
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps(RECORDS, separators=(" " * 30_000 + ",", ":")),
        format_lines(r | {"time_ms": r["time_ms"] + 0.25, "interval_ms": 1e3} for r in RECORDS),
        format_lines(record | {"iowait_pct": float("nan")} for record in RECORDS),
        json.dumps([record | {"iowait_pct": float("nan")} for record in RECORDS], indent=1),
        "nohup: ignoring input\n" + format_lines(RECORDS),
    ],
    ids=[
        "indented",
        "array by line",
        "jq",
        "long array",
        "float times",
        "NaN",
        "indented NaN",
        "leading text",
    ],
)
def test_json_layouts_and_number_spellings_yield_the_same_messages(text, tmp_path):
    (tmp_path / "m.json").write_text(text)
    assert encodings.read_samples(tmp_path) == SAMPLES


@pytest.mark.parametrize("to_seconds", [lambda ms: ms // 1000, lambda ms: ms / 1000 + 0.25])
def test_times_in_seconds_are_rejected_with_the_cause(to_seconds, tmp_path, caplog):
    records = (record | {"time_ms": to_seconds(record["time_ms"])} for record in RECORDS)
    (tmp_path / "m.jsonl").write_text(format_lines(records))
    with pytest.raises(PhasecastError, match="no usable data"):
        encodings.read_metrics(tmp_path)
    assert "time_ms=1700000001 is in January 1970 and looks like seconds" in caplog.text


def test_truncated_document_raises_with_the_file_name(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(RECORDS, indent=2)[:-50])
    with pytest.raises(PhasecastError, match=r"m\.json is not a valid JSON document"):
        encodings.read_metrics(tmp_path)


def test_copy_of_a_file_adds_no_message(tmp_path):
    for name in ("m.jsonl", "copy.jsonl"):
        (tmp_path / name).write_text(format_lines(RECORDS))
    assert encodings.read_samples(tmp_path) == SAMPLES


def test_saved_end_of_yarn_coverage_is_kept(tmp_path):
    watermarks = [make_progress(second, host=None, final=second == 2) for second in (1, 2, 60)]
    (tmp_path / "m.jsonl").write_text(format_lines(msgspec.to_builtins(watermarks)))
    assert encodings.read_metrics(tmp_path)[:3] == watermarks
