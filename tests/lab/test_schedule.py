import re
from itertools import islice
from random import Random

from lab.plan import RECORDABLE_SPECS, TEST_ONLY_JOBS
from lab.schedule import generate_jobs, list_users


def sample_jobs(spec, user):
    return [job for job, _ in islice(generate_jobs(spec, user, Random(spec.seed)), 40)]


def test_only_the_test_split_runs_the_held_out_workloads():
    workloads = {"train": set(), "validation": set(), "test": set()}
    for spec in RECORDABLE_SPECS:
        for user in list_users(spec):
            workloads[spec.split] |= {job.workload for job in sample_jobs(spec, user)}
    assert workloads["test"] >= TEST_ONLY_JOBS
    assert not (workloads["train"] | workloads["validation"]) & TEST_ONLY_JOBS


def test_recurring_jobs_have_stable_names_with_unique_dates_and_varying_sizes():
    runs = [
        job
        for spec in RECORDABLE_SPECS
        for user in list_users(spec)[: spec.mix.recurring_user_count]
        for job in sample_jobs(spec, user)
    ]
    part_counts = {}
    for job in runs:
        stem = re.sub(r"[-_]\d{4}-?\d\d-?\d\d$", "", job.name)
        part_counts.setdefault(stem, set()).add(job.part_count)
    assert len({job.name for job in runs}) == len(runs)
    assert part_counts.keys() == {"sessionize", "index-terms", "daily-revenue", "top-agents"}
    assert all(len(counts) > 2 for counts in part_counts.values())
