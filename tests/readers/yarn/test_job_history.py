import gzip
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.plan import ARCHIVED_SPECS
from phasecast.readers.yarn.job_history import read_job_history
from phasecast.schemas.errors import PhasecastError
from tests.support.commands import RECORDINGS
from tests.support.public_data import DATA

RECORDED_HISTORIES = sorted(  # of jobs that succeeded
    path
    for spec in ARCHIVED_SPECS
    for path in (RECORDINGS / spec.split / spec.name).glob("history/*.jhist.gz")
)


@pytest.mark.parametrize("path", sorted(DATA.glob("jhist/*")), ids=lambda path: path.name)
def test_every_attempt_of_a_json_history_is_read(path):
    started_count = path.read_text().count('_ATTEMPT_STARTED","event"')
    assert len(read_job_history(path).attempts) == started_count


def test_attempts_of_binary_histories_are_within_the_job_time_range():
    histories = list(map(read_job_history, RECORDED_HISTORIES))
    assert any(attempt.shuffled_ms for history in histories for attempt in history.attempts)
    for history in histories:
        for attempt in history.attempts:
            assert (
                history.start_ms
                < attempt.start_ms
                <= (attempt.shuffled_ms or attempt.end_ms)
                <= history.end_ms
            )


def test_attempt_that_is_killed_after_its_job_has_failed_is_read():
    directory = RECORDINGS / "train" / "idle-session-27" / "history"
    history = read_job_history(directory / "job_1799419456761_0014.jhist.gz")
    assert history.end_ms == 1_799_420_131_884
    assert max(attempt.end_ms for attempt in history.attempts) == 1_799_420_132_048


@given(fraction=st.floats(0, 1))
def test_truncated_history_yields_complete_events_or_raises(fraction, tmp_path_factory):
    content, path = (
        gzip.decompress(RECORDED_HISTORIES[0].read_bytes()),
        tmp_path_factory.getbasetemp() / "jhist",
    )
    path.write_bytes(content[: int(fraction * len(content))])
    with suppress(PhasecastError):
        attempts = read_job_history(path).attempts
        assert attempts == read_job_history(RECORDED_HISTORIES[0]).attempts[: len(attempts)]
