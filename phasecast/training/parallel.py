"""Runs the independent steps of training on all cores."""

from collections.abc import Callable, Iterable

from joblib import Parallel, cpu_count, delayed, parallel_config

_MAX_PROCESS_COUNT = 4  # each takes about 200 MB


def map_in_processes[T](
    function: Callable[..., T],
    arguments: Iterable[tuple[object, ...]],
    on_progress: Callable[[], None],
) -> list[T]:
    """Call `function` with each of `arguments`, and `on_progress` after each call.

    Each process has one thread, because OpenMP's threads stall on a machine with other load.
    """
    results = []
    with parallel_config("loky", inner_max_num_threads=1):
        run_calls = Parallel(min(cpu_count(), _MAX_PROCESS_COUNT), return_as="generator")
        for result in run_calls(delayed(function)(*each) for each in arguments):
            results.append(result)
            on_progress()
    return results
