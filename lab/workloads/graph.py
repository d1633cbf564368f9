"""Iterative joins over an edge list."""

from operator import add

from pyspark.sql import functions as f

from lab.workloads.inputs import WorkloadContext


def run_pagerank(context: WorkloadContext) -> None:
    """Run three PageRank iterations on the edges of `context`."""
    links = (
        context.read_table("edges")
        .rdd.map(lambda edge: (edge[0], edge[1]))
        .groupByKey()
        .mapValues(list)
        .cache()
    )
    ranks = links.mapValues(lambda _: 1.0)
    for _ in range(3):
        contributions = (
            links.join(ranks)
            .values()
            .flatMap(lambda pair: ((target, pair[1] / len(pair[0])) for target in pair[0]))
        )
        ranks = contributions.reduceByKey(add).mapValues(lambda rank: 0.15 + 0.85 * rank)
    ranks.saveAsTextFile(context.output_path)


def run_components(context: WorkloadContext) -> None:
    """Run four iterations of connected components on the edges of `context`."""
    edges = context.read_table("edges").cache()
    groups = edges.select("src", f.col("src").alias("group")).distinct()
    for _ in range(4):
        candidates = edges.join(groups, "src").select(f.col("dst").alias("src"), "group")
        minimums = groups.union(candidates).groupBy("src").agg(f.min("group").alias("group"))
        groups = minimums.localCheckpoint()
    context.write_result(groups)


def run_triangles(context: WorkloadContext) -> None:
    """Count the triangles among the edges of `context`."""
    edges = context.read_table("edges").where("src < dst").distinct()
    paths = edges.toDF("a", "b").join(edges.toDF("b", "c"), "b")
    paths.join(edges.toDF("a", "c"), ["a", "c"]).count()


WORKLOADS = (run_pagerank, run_components, run_triangles)
