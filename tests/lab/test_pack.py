import gzip

import pytest

from lab.pack import pack_recording
from lab.plan import RECORDABLE_SPECS
from phasecast.schemas.errors import PhasecastError

TASK_REPORT = '{"type":"tasks","cluster":"lab","app":"a","time_ms":1,"app_type":"SPARK"}\n'


@pytest.fixture
def cluster_directory(tmp_path):
    contents = {
        "host.nmon": "AAA,user,jo\nAAA,host,desk7\nCPU_ALL,CPU Total desk7,User%\n",
        "yarn.jsonl": f"INFO collecting\n{TASK_REPORT}",
        "resourcemanager.log": f"INFO desk7.example.org:80 read {tmp_path}/conf for desk70\n",
        "history/alice/job_1_0001-2-alice-sort-3-0-0-KILLED-default-2.jhist": "history",
    }
    for name, content in contents.items():
        (path := tmp_path / "cluster" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return tmp_path / "cluster"


def test_task_reports_and_killed_jobs_are_kept_without_machine_names(
    cluster_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("socket.gethostname", lambda: "desk7.example.org")
    pack_recording(RECORDABLE_SPECS[0], cluster_directory, tmp_path / "packed")
    paths = (tmp_path / "packed").rglob("*.gz")
    assert {path.stem: gzip.decompress(path.read_bytes()).decode() for path in paths} == {
        "host.nmon": "AAA,host,localhost\nCPU_ALL,CPU Total localhost,User%\n",
        "yarn.jsonl": TASK_REPORT,
        "resourcemanager.log": "INFO localhost:80 read [path] for desk70\n",
        "job_1_0001.jhist": "history",
    }


def test_a_failure_leaves_no_partial_recording(cluster_directory, tmp_path):
    (cluster_directory / "resourcemanager.log").unlink()
    with pytest.raises(PhasecastError, match=r"resourcemanager\.log"):
        pack_recording(RECORDABLE_SPECS[0], cluster_directory, tmp_path / "test" / "packed")
    assert not list((tmp_path / "test").iterdir())
