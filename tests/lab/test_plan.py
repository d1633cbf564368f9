from lab.plan import PLAN, RECORDABLE_SPECS
from tests.support.commands import RECORDINGS


def test_every_recording_is_in_its_planned_split():
    recorded = {path.parent for path in RECORDINGS.glob("*/*/recording.json")}
    assert recorded
    assert recorded <= {RECORDINGS / spec.split / spec.name for spec in PLAN}


def test_recordable_specs_cover_two_and_a_half_hours_and_have_a_test_of_each_mix():
    mixes = {spec.mix for spec in RECORDABLE_SPECS}
    assert sum(spec.minutes for spec in RECORDABLE_SPECS) >= 150
    assert {spec.mix for spec in RECORDABLE_SPECS if spec.split == "test"} == mixes
    assert len({spec.seed for spec in PLAN}) == len(PLAN)
