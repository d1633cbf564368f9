import math

from hypothesis import given, settings
from hypothesis import strategies as st

from phasecast.finish import history
from phasecast.finish.estimator import Query, estimate_finishes
from phasecast.finish.history import MAX_RUNS_PER_JOB, RunHistory
from phasecast.finish.progress import RunProgress
from phasecast.finish.rows import pack_run
from phasecast.schemas.labels import Tag
from phasecast.schemas.runs import RunProfile, RunSample, StageSample, StageTiming
from phasecast.schemas.serialization import MessageDecoder, encode_json
from tests.support.factories import T0


def make_profile(index, name="etl", stages=(), duration_ms=1000):
    return RunProfile(
        cluster="c",
        app=f"app-{index}",
        name=name,
        app_type="SPARK",
        start_ms=index,
        duration_ms=duration_ms,
        stages=list(stages),
    )


def test_history_keeps_the_latest_runs_of_the_latest_jobs_once_each(monkeypatch):
    monkeypatch.setattr(history, "MAX_RUN_COUNT", MAX_RUNS_PER_JOB + 2)
    runs = RunHistory()
    for name in ("old", "newer", "newest"):
        runs.add_profile(make_profile(0, name))
    for index in (*range(30), *range(30)):
        runs.add_profile(make_profile(index, f"etl-{index}"))
    assert list(runs.jobs) == ["SPARK/newer", "SPARK/newest", "SPARK/etl-#"]
    assert [run.start_ms for run in runs.jobs["SPARK/etl-#"]] == list(range(10, 30))
    assert runs.run_count == MAX_RUNS_PER_JOB + 2


COUNTS = st.sampled_from([0, 1, 2, 200, 2**53])
OFFSETS = st.sampled_from([0, 1, 5000, 60_000, 10**12])
TIMINGS = st.builds(
    StageTiming,
    st.just(Tag.SPSHUF),
    COUNTS,
    OFFSETS,
    st.lists(OFFSETS, max_size=8),
    COUNTS,
    COUNTS,
    COUNTS,
)
TIMES = OFFSETS.map(lambda offset_ms: T0 + offset_ms)
SHARES = st.sampled_from([0, 1e-12, 0.5, 1])
STAGES = st.builds(
    StageSample, st.integers(0, 3), st.just(Tag.SPSTAGE), COUNTS, TIMES, TIMES, SHARES, COUNTS
)
SAMPLES = st.builds(RunSample, st.lists(STAGES, max_size=3).map(tuple), COUNTS, COUNTS)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.lists(TIMINGS, max_size=3), OFFSETS), max_size=3),
    st.lists(SAMPLES, max_size=4),
)
def test_any_valid_input_gives_ordered_future_times_that_depend_on_no_other_query(pasts, samples):
    candidates = [pack_run(make_profile(0, "etl", *past)) for past in pasts]
    progress, now_ms = RunProgress(start_ms=T0), T0
    for sample in samples:
        progress.apply_sample(sample, now_ms := now_ms + 5000)
        progress.end_unlisted_stages(sample, now_ms)
    query = Query(progress, candidates)
    other = Query(RunProgress(start_ms=T0), [pack_run(make_profile(n)) for n in range(20)])
    [estimate] = estimate_finishes([query], now_ms)
    assert (
        now_ms < estimate.finish_low_ms <= estimate.finish_ms <= estimate.finish_high_ms < math.inf
    )
    assert estimate_finishes([other, query], now_ms)[1] == estimate
    progress.end_stages(now_ms)
    profile = make_profile(0, stages=progress.stages)
    assert MessageDecoder(RunProfile).decode_strict(encode_json(profile)) == profile
