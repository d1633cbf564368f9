"""Limits, unusable input and directory listing, for every metric format."""

import os
import time
from compression import zstd
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasecast.readers import files
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.serialization import encode_json
from tests.support.commands import run_phasecast
from tests.support.encodings import read_metrics, read_samples
from tests.support.factories import make_sample
from tests.support.metric_files import (
    make_container_transition,
    make_nmon_file,
    make_nmon_header,
    make_yarn_line,
)

TIME = datetime(2025, 3, 4)
VALID_CONTENT = {
    "nmon": make_nmon_file().encode(),
    "yarn": make_container_transition(TIME, 1, "ACQUIRED", "RUNNING").encode(),
    "messages": encode_json(make_sample(1)) + b"\n",
}
UNUSABLE_CONTENT = {
    "nmon": make_nmon_header(),
    "yarn": make_yarn_line(TIME, "Transitioned to standby state"),
    "messages": '{"type": "host", "time_ms": "noon"}\n',
}


@pytest.mark.parametrize("kind", VALID_CONTENT)
def test_overlong_line_raises_with_the_limit(kind, tmp_path):
    (tmp_path / "x").write_bytes(VALID_CONTENT[kind] + b"x" * (9 << 20))
    with pytest.raises(PhasecastError, match="line longer than the limit of 8 MiB"):
        read_metrics(tmp_path / "x")


@pytest.mark.parametrize("kind", VALID_CONTENT)
@pytest.mark.parametrize("filler", [b"\n", b"x\n", b"\0"])
def test_decompression_bomb_raises_quickly(kind, filler, tmp_path):
    frame = zstd.compress(filler * (16 << 20))
    (tmp_path / "x.zst").write_bytes(zstd.compress(VALID_CONTENT[kind]) + frame * 64)
    start_s = time.process_time()
    with pytest.raises(PhasecastError, match=r"ratio exceeds 500|over 10,000 invalid messages"):
        read_metrics(tmp_path / "x.zst")
    assert time.process_time() - start_s < 4


def test_log_after_a_copytruncate_hole_is_read(tmp_path):
    (tmp_path / "hole").write_bytes(bytes(9 << 20) + VALID_CONTENT["yarn"])
    (tmp_path / "clean").write_bytes(VALID_CONTENT["yarn"])
    assert read_metrics(tmp_path / "hole") == read_metrics(tmp_path / "clean")


@pytest.mark.parametrize("kind", UNUSABLE_CONTENT)
def test_input_without_a_usable_record_raises(kind, tmp_path):
    (tmp_path / "x").write_text(UNUSABLE_CONTENT[kind])
    with pytest.raises(PhasecastError, match=r"no usable data in .*x"):
        read_metrics(tmp_path)


def test_replay_without_a_usable_record_exits_non_zero(tmp_path):
    (tmp_path / "x").write_text(UNUSABLE_CONTENT["messages"])
    assert "no usable data" in run_phasecast("replay", tmp_path, fails=True).stderr


def test_listing_names_each_bad_entry_and_continues(tmp_path, caplog, monkeypatch):
    (tmp_path / os.fsdecode(b"caf\xe9.nmon")).write_text(make_nmon_file(host="a"))
    (tmp_path / "z.nmon").write_text(make_nmon_file(host="z"))
    (tmp_path / "cycle").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to("self")
    (tmp_path / "private").mkdir()
    (tmp_path / "private.nmon").touch()
    os.mkfifo(tmp_path / "pipe")

    def deny_private_paths(method):  # permission bits don't apply to root
        def call_method(path, *arguments, **options):
            if path.stem == "private":
                raise PermissionError(13, "Permission denied")
            return method(path, *arguments, **options)

        return call_method

    monkeypatch.setattr(Path, "iterdir", deny_private_paths(Path.iterdir))
    monkeypatch.setattr(Path, "open", deny_private_paths(Path.open))
    assert [sample.host for sample in read_samples(tmp_path)] == ["a", "z"] * 5
    for name in ("cycle", "self", "private", "private.nmon"):
        assert f"{tmp_path / name}:" in caplog.text


def test_named_pipe_is_rejected_since_it_cannot_be_read_twice(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PhasecastError, match="not a regular file"):
        read_metrics(tmp_path / "pipe")


@given(st.lists(st.text("ab\n").map(str.encode)))
def test_lines_are_independent_of_block_boundaries(blocks):
    assert list(files.split_lines(blocks)) == b"".join(blocks).splitlines()
