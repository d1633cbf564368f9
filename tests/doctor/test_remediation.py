import pytest

from phasecast.doctor.flow import suggest_label_remediation
from phasecast.schemas.features import Features


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"cpu_pct": 90}, "collect yarn --follow"),
        ({"running_containers": 3}, "collect nmon"),
        ({"cpu_pct": 90, "running_containers": 3, "unattributed_workers": 2}, "may view all"),
        ({"cpu_pct": 90, "running_containers": 3, "spark_workers": 2}, "train on"),
    ],
)
def test_remediation_addresses_the_missing_input(values, expected):
    assert expected in suggest_label_remediation(Features(**values))


def test_load_outside_yarn_is_not_a_deployment_problem():
    assert suggest_label_remediation(Features(cpu_pct=90, running_containers=0)) is None
