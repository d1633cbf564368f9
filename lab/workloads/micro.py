"""Micro-benchmarks of one operation each."""

import re
import time
from operator import add

from pyspark import RDD

from lab.workloads.inputs import WorkloadContext


def run_sort(context: WorkloadContext) -> None:
    """Sort the visits of `context`."""
    context.write_result(context.read_table("visits").orderBy("agent", "user"))


def run_terasort(context: WorkloadContext) -> None:
    """Sort the text lines of `context` by their first ten characters."""
    pairs = context.read_lines().map(lambda line: (line[:10], line[10:]))
    ordered: RDD[tuple[str, str]] = pairs.sortByKey()
    ordered.map("".join).saveAsTextFile(context.output_path)


def run_wordcount(context: WorkloadContext) -> None:
    """Count the words in the text of `context`."""
    words = context.read_lines().flatMap(str.split).map(lambda word: (word, 1))
    words.reduceByKey(add).saveAsTextFile(context.output_path)


def run_grep(context: WorkloadContext) -> None:
    """Filter the text of `context` by a regular expression."""
    pattern = re.compile(r"(\w)\1\w* \w*(\w)\2")
    context.read_lines().filter(lambda line: bool(pattern.search(line))).saveAsTextFile(
        context.output_path
    )


def run_repartition(context: WorkloadContext) -> None:
    """Shuffle the visits of `context` into twice as many partitions."""
    context.write_result(context.read_table("visits").repartition(2 * context.part_count))


def run_sleep(context: WorkloadContext) -> None:
    """Run one sleeping task per input part of `context`."""
    context.spark.sparkContext.parallelize([0.1] * context.part_count, context.part_count).foreach(
        time.sleep
    )


WORKLOADS = (run_sort, run_terasort, run_wordcount, run_grep, run_repartition, run_sleep)
