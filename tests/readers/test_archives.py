import gzip
import io
import shutil
import tarfile
import zipfile

import pytest

from phasecast.schemas.errors import PhasecastError
from tests.support.commands import parse_json_lines, run_phasecast
from tests.support.encodings import read_samples
from tests.support.metric_files import make_nmon_file


@pytest.fixture
def recording(tmp_path):
    """Two hosts with different columns, in a zone that only `recording.json` states."""
    directory = tmp_path / "recording"
    directory.mkdir()
    (directory / "a.nmon").write_text(make_nmon_file(host="a"))
    other_columns = make_nmon_file(host="b").replace("lo-", "eth1-")
    (directory / "b.nmon.gz").write_bytes(gzip.compress(other_columns.encode()))
    (directory / "recording.json").write_text('{"timezone": "Asia/Kolkata"}')
    (directory / "notes.txt").write_text("not a metric file")
    return directory


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "bztar", "xztar", "zstdtar"])
def test_archive_yields_the_samples_of_its_directory(archive_format, recording, tmp_path):
    shutil.make_archive(tmp_path / "out" / "x", archive_format, tmp_path, recording.name)
    expected = read_samples(recording, timezone=None)
    assert {sample.host for sample in expected} == {"a", "b"}
    assert read_samples(tmp_path / "out", timezone=None) == expected


def test_archive_of_archives_is_read(recording, tmp_path):
    shutil.make_archive(tmp_path / "inner" / "x", "gztar", recording)
    shutil.make_archive(tmp_path / "outer", "zip", tmp_path / "inner")
    assert read_samples(tmp_path / "outer.zip") == read_samples(recording)


def test_archive_beside_its_extracted_files_adds_no_sample(recording, tmp_path):
    shutil.make_archive(tmp_path / "x", "zip", recording)
    assert read_samples(tmp_path) == read_samples(recording)


def test_member_path_is_never_used_for_writing(tmp_path):
    content, member = make_nmon_file().encode(), tarfile.TarInfo(str(tmp_path / "outside.nmon"))
    member.size = len(content)
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.addfile(member, io.BytesIO(content))
    assert len(read_samples(tmp_path / "x.tar")) == 5
    assert not (tmp_path / "outside.nmon").exists()


def test_truncated_archive_is_reported_and_other_files_are_read(recording, tmp_path, caplog):
    shutil.make_archive(tmp_path / "x", "zip", recording)
    (tmp_path / "x.zip").write_bytes((tmp_path / "x.zip").read_bytes()[:200])
    assert read_samples(tmp_path) == read_samples(recording)
    assert f"can't extract {tmp_path / 'x.zip'}" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"text", "no member of an expected format"), (b"\n" * (20 << 20), "compression ratio")],
    ids=["no metric file", "decompression bomb"],
)
def test_unusable_archive_raises_with_the_cause(content, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.nmon", content)
    with pytest.raises(PhasecastError, match=cause):
        read_samples(tmp_path / "x.zip")


def test_replay_removes_its_temporary_files(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("merged.nmon", make_nmon_file(host="a") + make_nmon_file(host="b"))
    results = parse_json_lines(run_phasecast("replay", tmp_path / "x.zip", "--json"))
    assert results[0]["hosts"] == 2
    assert not list((tmp_path / "temp").glob("phasecast-*"))
