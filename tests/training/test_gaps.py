"""Recordings that lack job logs. The expected labels are those of the complete recording."""

import gzip
import json
import shutil
from compression import zstd

import numpy as np
import pytest
from msgspec.structs import replace

from phasecast.models.bundle import load_bundle
from phasecast.readers.recording import RecordingMetadata
from phasecast.schemas.errors import PhasecastError
from phasecast.schemas.features import Features
from phasecast.schemas.labels import TAGS, Tag
from phasecast.schemas.settings import Settings
from phasecast.training.classifier import OutOfFoldPredictions
from phasecast.training.dataset import RecordingReader
from phasecast.training.evaluation import run_pipeline
from phasecast.training.forecaster import build_example
from phasecast.training.gaps import find_gaps
from phasecast.training.lstm import NO_TARGET
from phasecast.training.views import View
from phasecast.training.yarn_applications import YarnApplicationIndex
from tests.support.commands import RECORDINGS, parse_json_lines, run_phasecast

RECORDING = RECORDINGS / "train" / "single-user-01"
MAPREDUCE_NUMBERS = [5, 6, 7, 8]
MAPREDUCE_TAGS = {tag for tag in TAGS if tag.startswith("HD")}


def get_app_id(number):
    return f"application_1799170416279_{number:04}"


def find_job_log(recording, number):
    [path] = recording.glob(f"*/*_{number:04}.*")
    return path


def remove_job_logs(recording, numbers):
    for number in numbers:
        find_job_log(recording, number).unlink()


def rewrite_yarn_messages(recording, transform):
    """Replace each message with the result of `transform`, or drop it if that is None."""
    (recording / "resourcemanager.log.gz").unlink()
    path = recording / "yarn.jsonl.gz"
    messages = map(transform, read_gzipped_messages(path))
    path.write_bytes(gzip.compress("".join(json.dumps(m) + "\n" for m in messages if m).encode()))


def read_gzipped_messages(path):
    return map(json.loads, gzip.decompress(path.read_bytes()).splitlines())


def read_sequence(recording, view=View.ALL):
    return RecordingReader(recording, RecordingMetadata(), 5000).read_view(view)


def assert_remaining_labels_are_true(sequence, complete_sequence):
    expected = np.where(sequence.is_labeled, complete_sequence.true_labels, Tag.UNKNOWN)
    assert sequence.true_labels == expected.tolist()


@pytest.fixture(scope="module")
def complete_sequence():
    return read_sequence(RECORDING)


@pytest.fixture
def recording(tmp_path):
    return shutil.copytree(RECORDING, tmp_path / "recording")


def test_complete_recording_has_no_gap(complete_sequence):
    assert complete_sequence.is_labeled.all()


@pytest.mark.parametrize("removed_file", ["yarn.jsonl.gz", "resourcemanager.log.gz"])
@pytest.mark.parametrize("view", [View.ALL, View.HOSTS])
def test_applications_without_logs_are_excluded_and_named(
    recording, complete_sequence, removed_file, view, caplog
):
    (recording / removed_file).unlink()
    remove_job_logs(recording, [6, 11])
    sequence = read_sequence(recording, view)
    assert_remaining_labels_are_true(sequence, complete_sequence)
    assert sequence.is_labeled.mean() > 0.6
    assert f"no complete job log for {get_app_id(6)}, {get_app_id(11)}" in caplog.text


def test_rest_polls_alone_identify_the_applications(recording, complete_sequence):
    rewrite_yarn_messages(recording, lambda m: None if m["type"] in ("app", "container") else m)
    remove_job_logs(recording, [6, 11])
    sequence = read_sequence(recording)
    assert_remaining_labels_are_true(sequence, complete_sequence)
    assert sequence.recording.gaps.applications == [get_app_id(6), get_app_id(11)]


def test_overlapping_application_without_a_log_leaves_no_wrong_label(tmp_path):
    source = RECORDINGS / "train" / "multi-user-13"
    recording = shutil.copytree(source, tmp_path / "recording")
    for path in sorted(recording.glob("spark/*"))[::2]:
        path.unlink()
    sequence = read_sequence(recording)
    assert_remaining_labels_are_true(sequence, read_sequence(source))
    assert sequence.is_labeled.any()


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: content[: len(content) * 3 // 4], id="truncated"),
        pytest.param(lambda content: content[:100], id="truncated in the header"),
        pytest.param(lambda content: b"", id="empty"),
    ],
)
@pytest.mark.parametrize(("number", "codec"), [(6, gzip), (11, zstd)], ids=["jhist", "spark"])
def test_damaged_log_is_excluded_and_named(recording, complete_sequence, number, codec, damage):
    path = find_job_log(recording, number)
    path.write_bytes(codec.compress(damage(codec.decompress(path.read_bytes()))))
    sequence = read_sequence(recording)
    assert_remaining_labels_are_true(sequence, complete_sequence)
    assert sequence.recording.gaps.applications == [get_app_id(number)]


def test_incomplete_spark_log_is_used_up_to_its_first_missing_task(recording, complete_sequence):
    path = find_job_log(recording, 11)
    events = list(map(json.loads, zstd.decompress(path.read_bytes()).splitlines()))
    task_ends = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
    tasks = sorted((event["Task Info"] for event in task_ends), key=lambda task: task["Task ID"])
    kept = [event for event in events[:-1] if event.get("Task Info") != tasks[-2]]
    path.write_bytes(zstd.compress("".join(json.dumps(e) + "\n" for e in kept).encode()))
    sequence = read_sequence(recording)
    assert_remaining_labels_are_true(sequence, complete_sequence)
    first_excluded = sequence.windows[sequence.true_labels.index(Tag.UNKNOWN)]
    assert first_excluded.start_ms <= tasks[-3]["Launch Time"] < first_excluded.end_ms


def test_truncated_copy_of_a_complete_log_is_ignored(recording):
    path = find_job_log(recording, 11)
    content = zstd.decompress(path.read_bytes())
    (recording / "spark" / "z.inprogress").write_bytes(content[: len(content) // 2])
    assert read_sequence(recording).is_labeled.all()


def test_other_application_type_is_excluded_only_while_it_has_workers(recording, complete_sequence):
    def convert_to_tez(message):
        if message["type"] == "yarn":
            message["apps"].append({"app": "idle-session", "app_type": "TEZ", "containers": 1})
        for app in message.get("apps") or [message]:
            if app.get("app") == get_app_id(6) and "app_type" in app:
                app["app_type"] = "TEZ"
        return message

    rewrite_yarn_messages(recording, convert_to_tez)
    remove_job_logs(recording, [6])
    sequence = read_sequence(recording)
    assert sequence.recording.gaps.applications == [get_app_id(6)]
    assert sequence.is_labeled.mean() > 0.8
    taught_as_idle = np.array(complete_sequence.true_labels)[sequence.targets == 0]
    assert not {Tag.HDMAP, Tag.HDSHUF, Tag.HDRED} & set(taught_as_idle)


@pytest.mark.parametrize("yarn_data", ["none", "ends early", "lists no applications"])
def test_load_that_nothing_explains_is_not_labeled_idle(
    recording, complete_sequence, yarn_data, caplog
):
    end_ms = complete_sequence.windows[2].end_ms
    transforms = {
        "none": lambda m: None,
        "ends early": lambda m: m if m["time_ms"] < end_ms else None,
        "lists no applications": lambda m: m | {"apps": None} if m["type"] == "yarn" else None,
    }
    rewrite_yarn_messages(recording, transforms[yarn_data])
    remove_job_logs(recording, MAPREDUCE_NUMBERS)
    sequence = read_sequence(recording)
    pairs = set(zip(complete_sequence.true_labels, sequence.true_labels, strict=True))
    assert {label for true_label, label in pairs if true_label == Tag.HDMAP} == {Tag.UNKNOWN}
    assert {(Tag.IDLE, Tag.IDLE), (Tag.SPSTAGE, Tag.SPSTAGE)} <= pairs
    assert "load that no job log explains" in caplog.text


def test_one_busy_host_among_many_idle_ones_is_unexplained_load(complete_sequence):
    loads_pct = [3, 3, 95, 95, 3, 3]
    windows = [
        replace(window, features=Features(cpu_pct=3, busiest_host_pct=load_pct))
        for window, load_pct in zip(complete_sequence.windows, loads_pct, strict=False)
    ]
    gaps = find_gaps([], YarnApplicationIndex(), windows)
    assert gaps.spans.tolist() == [[window.start_ms, window.end_ms] for window in windows[2:4]]


def test_recording_with_no_labeled_job_is_rejected(recording):
    def add_busy_application(message):
        if message["type"] == "yarn":
            message["apps"].append(
                {"app": "flink-job", "app_type": "Apache Flink", "containers": 4}
            )
        return message

    rewrite_yarn_messages(recording, add_busy_application)
    with pytest.raises(PhasecastError, match=r"no window of a job .* for flink-job"):
        read_sequence(recording)


def test_forecaster_has_no_target_in_or_across_a_gap(recording, bundle):
    remove_job_logs(recording, [6])
    sequence = read_sequence(recording)
    posteriors = np.eye(len(TAGS))[sequence.targets]
    predictions = OutOfFoldPredictions(sequence, posteriors, sequence.true_labels, folds=None)
    example = build_example(bundle.manifest.forecaster, predictions)
    gap = np.flatnonzero(~sequence.is_labeled)
    assert (example.labels[gap] == NO_TARGET).all()
    assert (example.durations[[gap[0] - 1, *gap]] == NO_TARGET).all()
    expected = [*sequence.targets[gap[0] - 2 : gap[0]], *[NO_TARGET] * 8]
    assert example.labels[gap[0] - 3].tolist() == expected


def test_train_and_evaluate_use_only_the_labeled_windows(recording, complete_sequence, tmp_path):
    remove_job_logs(recording, MAPREDUCE_NUMBERS)
    missing_ids = list(map(get_app_id, MAPREDUCE_NUMBERS))

    options = ["--out", tmp_path / "model", "--method", "paper", "--needs-yarn"]
    training = run_phasecast("train", recording, *options)
    assert ", ".join(missing_ids) in training.stderr
    manifest = load_bundle(tmp_path / "model").manifest
    label_counts = manifest.windows_per_label
    assert label_counts[Tag.IDLE] <= complete_sequence.true_labels.count(Tag.IDLE)
    assert not {Tag.UNKNOWN, *MAPREDUCE_TAGS} & label_counts.keys()
    assert not any(Tag.UNKNOWN in classifier.tags for classifier in manifest.onnx_classifiers)

    [result] = parse_json_lines(run_phasecast("evaluate", recording, "--json"))
    [excluded] = result["excluded"]
    assert excluded["applications"] == missing_ids
    assert result["overall"]["windows"] == sum(label_counts.values())
    assert result["overall"]["windows"] + excluded["windows"] == len(complete_sequence.windows)
    sequence = read_sequence(recording)
    is_correct = (
        run_pipeline(sequence, load_bundle(), Settings()).predicted_labels == sequence.targets
    )
    assert (
        result["overall"]["labels"]["model"]["accuracy"] == is_correct[sequence.is_labeled].mean()
    )
