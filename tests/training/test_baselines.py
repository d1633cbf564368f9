from phasecast.schemas.features import Features
from phasecast.schemas.labels import TAGS
from phasecast.schemas.results import Window
from phasecast.training.baselines import flag_application_events, predict_from_yarn


def make_windows(*features):
    return [
        Window(
            cluster="c",
            id="",
            start_ms=5000 * index,
            end_ms=5000 * (index + 1),
            hosts=1,
            features=Features(**{"running_containers": 1} | values),
        )
        for index, values in enumerate(features)
    ]


def test_yarn_rules_follow_a_mapreduce_job_and_a_spark_application():
    job = {"mapreduce_apps": 1, "mapreduce_workers": 2, "mapreduce_peak_workers": 2}
    spark = {"spark_apps": 1, "spark_workers": 2}
    windows = make_windows(
        {"mapreduce_apps": 1, "apps_started": 1},
        *(job | {f"{phase}_workers": 2} for phase in ("map", "shuffle", "reduce", "reduce")),
        {"apps_finished": 1},
        {},
        spark | {"spark_working_s": 5},
        spark | {"spark_working_s": 15, "spark_task_workers": 2},
        {"apps_finished": 1},
        {"running_containers": None},
    )
    expected = (
        "HDJSTART HDMAP HDMAPSHUFL HDSHUFRED HDRED HDJEND IDLE SPJSTART SPSTAGE SPJEND UNKNOWN"
    )
    assert [TAGS[index] for index in predict_from_yarn(windows)] == expected.split()
    assert flag_application_events(windows).nonzero()[0].tolist() == [0, 5, 9]
