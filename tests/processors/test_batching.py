import random

import pytest

from phasecast.features.host import compute_host_features
from phasecast.features.packed_samples import pack_sample
from phasecast.processors.batching import BatchFunction
from phasecast.schemas.metrics import HostSample


def test_one_call_computes_each_batch_up_to_its_size_limit():
    calls = []

    def compute_doubles(values):
        calls.append(list(values))
        return [2 * value for value in values]

    function = BatchFunction(compute_doubles, max_size=10)
    getters = [function.submit(value, size=value) for value in (4, 5, 6, 1, 2)]
    assert calls == []
    assert [get_result() for get_result in getters] == [8, 10, 12, 2, 4]
    assert function.submit(3)() == 6
    assert calls == [[4, 5, 6], [1, 2], [3]]


def test_a_faulty_argument_fails_alone():
    function = BatchFunction(lambda values: [1 / value for value in values])
    get_first, get_faulty, get_last = map(function.submit, (1, 0, 4))
    assert (get_first(), get_last()) == (1, 0.25)
    with pytest.raises(ZeroDivisionError):
        get_faulty()


def make_window(generator):
    rows = []
    for _ in range(generator.choice([0, 1, 5, 300])):
        names = generator.sample(HostSample.__struct_fields__[5:], generator.choice([0, 3, 8, 8]))
        values = {name: generator.uniform(0, 100) for name in names}
        sample = HostSample(cluster="c", host="h", time_ms=1, **values)
        rows.append(pack_sample(generator.randrange(40), 1000, sample))
    return b"".join(rows)


@pytest.mark.parametrize("seed", range(5))
def test_host_features_do_not_depend_on_the_other_windows(seed):
    generator = random.Random(seed)
    windows = [make_window(generator) for _ in range(20)]
    assert compute_host_features(windows) == [compute_host_features([w])[0] for w in windows]
