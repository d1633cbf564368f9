"""Applications that are not benchmarks: one that fails, and one that is mostly idle."""

import time

from pyspark.sql import functions as f

from lab.workloads.inputs import WorkloadContext


def run_failing_query(context: WorkloadContext) -> None:
    """Aggregate the visits of `context`, then divide by zero in the stage after the shuffle."""
    totals = context.read_table("visits").groupBy("user").agg(f.sum("day").alias("days"))
    context.write_result(totals.select(f.col("user") / (f.col("days") % 1000)))


def run_idle_session(context: WorkloadContext) -> None:
    """Run two short queries in `context`, and stay idle until the time `spark.lab.endTime`."""
    end_s = float(context.spark.conf.get("spark.lab.endTime") or 0)
    for idle_share in (0.6, 1):
        context.read_table("visits").groupBy("country").count().collect()
        time.sleep(max(0, idle_share * (end_s - time.time())))


WORKLOADS = {"failing": run_failing_query, "session": run_idle_session}
