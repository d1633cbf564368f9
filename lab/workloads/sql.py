"""SQL queries. `scan` and `lookup` share a plan, as do `aggregate` and `tally`."""

from pyspark.sql import Window
from pyspark.sql import functions as f

from lab.workloads.inputs import WorkloadContext


def run_scan(context: WorkloadContext) -> None:
    """Filter the visits of `context`, keeping 95%."""
    context.write_result(context.read_table("visits").where("revenue > 5"))


def run_lookup(context: WorkloadContext) -> None:
    """Filter the visits of `context`, keeping 0.1%."""
    context.write_result(context.read_table("visits").where("revenue > 99.9"))


def run_aggregate(context: WorkloadContext) -> None:
    """Aggregate the visits of `context` by a high-cardinality key."""
    context.write_result(
        context.read_table("visits").groupBy("user").agg(f.sum("revenue"), f.avg("day"))
    )


def run_tally(context: WorkloadContext) -> None:
    """Aggregate the visits of `context` by a low-cardinality key."""
    context.write_result(
        context.read_table("visits").groupBy("country").agg(f.sum("revenue"), f.avg("day"))
    )


def run_join(context: WorkloadContext) -> None:
    """Join the visits and pages of `context`, then aggregate and sort."""
    ranked = context.read_table("visits").join(context.read_table("pages"), "page")
    totals = ranked.groupBy("agent").agg(f.avg("rank"), f.sum("revenue").alias("total"))
    context.write_result(totals.orderBy(f.desc("total")))


def run_window(context: WorkloadContext) -> None:
    """Compute a running sum per user over the visits of `context`."""
    by_user = Window.partitionBy("user").orderBy("day")
    running = context.read_table("visits").withColumn("spent", f.sum("revenue").over(by_user))
    context.write_result(running.where("spent > 150"))


def run_cube(context: WorkloadContext) -> None:
    """Aggregate the visits of `context` over a two-dimensional cube."""
    cells = context.read_table("visits").cube("country", "day")
    context.write_result(cells.agg(f.sum("revenue"), f.countDistinct(f.col("user") % 100)))


WORKLOADS = (run_scan, run_lookup, run_aggregate, run_tally, run_join, run_window, run_cube)
