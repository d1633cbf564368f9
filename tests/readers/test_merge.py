"""Merging in child processes gives what merging in one process gives."""

import gc
import os
import signal
import weakref

import pytest

from phasecast.readers.merge import merge_recordings
from phasecast.readers.prefetch import prefetch_messages
from phasecast.readers.recording import METRIC_FILE_KINDS, RecordingMetadata, find_input_files
from phasecast.schemas.errors import PhasecastError
from tests.support.commands import RECORDINGS


@pytest.mark.parametrize("process_count", [1, 2, 3, 8])
def test_batches_do_not_depend_on_the_process_count(process_count):
    paths = [RECORDINGS / "test" / "one-user-25"]
    input_files = find_input_files(paths, METRIC_FILE_KINDS, RecordingMetadata())

    expected = list(merge_recordings(input_files, "c"))

    assert len(expected) > 1
    assert list(merge_recordings(input_files, "c", process_count)) == expected


def test_an_error_in_a_child_process_is_raised_in_the_parent():
    def read_and_fail():
        yield from ()
        raise PhasecastError("the file is truncated", "copy it again")

    with pytest.raises(PhasecastError, match="the file is truncated") as raised:
        list(prefetch_messages(read_and_fail()))

    assert raised.value.remediation == "copy it again"


def test_a_killed_child_process_is_an_error():
    def read_until_killed():
        yield from ()
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(PhasecastError, match="a reader process exited with code -9"):
        list(prefetch_messages(read_until_killed()))


def test_a_child_process_does_not_finalize_the_garbage_of_its_parent(tmp_path):
    class Handle:
        pass

    def read_after_collection():
        gc.collect()
        yield from ()

    gc.collect()
    handle = Handle()
    handle.cycle = handle
    weakref.finalize(handle, lambda: (tmp_path / str(os.getpid())).touch())
    del handle

    list(prefetch_messages(read_after_collection()))
    gc.collect()

    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
