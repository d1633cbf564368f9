from phasecast.finish.scoring import score_trials
from phasecast.spark.finish_evaluation import run_finish_trials


def test_estimator_has_two_thirds_of_every_baselines_error_on_the_corpus(select_runs):
    scores = score_trials(
        list(run_finish_trials(select_runs("wordcount", "sort", "pagerank", "join")))
    )
    baselines = ("median duration", "last duration", "progress bar")
    assert scores["estimator"].estimates == 4 * 8 * 3
    assert 1.5 * scores["estimator"].median_error < min(
        scores[name].median_error for name in baselines
    )
