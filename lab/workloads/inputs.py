"""The tables that workloads read. A run's size is the number of parts that it reads per table."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pyspark import RDD
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f

PART_COUNT = 16


@dataclass(frozen=True)
class WorkloadContext:
    """The session, input and output of one run of a workload.

    Attributes:
        spark: The session to run in.
        input_directory: The output of `generate_tables`.
        part_count: How many of each table's `PART_COUNT` parts to read.
        output_path: The directory for the result, which must not exist.
    """

    spark: SparkSession
    input_directory: Path
    part_count: int
    output_path: str

    def read_table(self, name: str) -> DataFrame:
        """Read the Parquet table `name`."""
        return self.spark.read.parquet(*self.list_parts(name))

    def read_lines(self) -> RDD[str]:
        """Read the lines of the text input."""
        return self.spark.sparkContext.textFile(",".join(self.list_parts("text")))

    def write_result(self, result: DataFrame) -> None:
        """Write `result` to `output_path` as Parquet."""
        result.write.parquet(self.output_path)

    def list_parts(self, name: str) -> list[str]:
        """List the glob of each part to read of the table `name`."""
        directory = self.input_directory / name
        return [f"{directory}/part-{index:05}-*" for index in range(self.part_count)]


def generate_tables(spark: SparkSession, directory: Path, visit_count: int) -> None:
    """Write every input table.

    Args:
        spark: The session to run in.
        directory: Receives one subdirectory per table.
        visit_count: The row count of `visits`. The other tables are sized in proportion.
    """

    def create_rows(share: float) -> DataFrame:
        return spark.range(0, int(visit_count * share), 1, PART_COUNT)

    def draw_integer(limit: int, seed: int, skew: int = 1) -> Column:
        return (f.rand(seed) ** skew * limit).cast("long")

    page_count, node_count = visit_count // 4, visit_count // 200
    words = [f.conv(draw_integer(200_000, seed, 3) + 1000, 10, 36) for seed in range(12)]
    center = f.col("id") % 2 * 0.7 + f.col("id") % 5 * 0.3
    coordinates = [f.rand(axis) * 2 + center * (axis % 3) for axis in range(12)]
    tables = {
        "visits": create_rows(1).select(
            draw_integer(visit_count // 8, 1).alias("user"),
            draw_integer(page_count, 2, 2).alias("page"),
            draw_integer(60, 3).alias("country"),
            draw_integer(365, 4).alias("day"),
            f.round(f.rand(5) * 100, 2).alias("revenue"),
            f.conv(draw_integer(50_000, 6) * 7_777_777_777, 10, 36).alias("agent"),
        ),
        "pages": create_rows(1 / 4).select(
            f.col("id").alias("page"), draw_integer(1000, 7).alias("rank")
        ),
        "points": create_rows(1 / 10).select(
            array_to_vector(f.array(*coordinates)).alias("features"),
            (f.col("id") % 2).cast("double").alias("label"),
        ),
        "edges": create_rows(1 / 20).select(
            draw_integer(node_count, 8).alias("src"), draw_integer(node_count, 9).alias("dst")
        ),
        "ratings": create_rows(1 / 10).select(
            draw_integer(node_count, 10).alias("user"),
            draw_integer(node_count // 4, 11, 2).alias("item"),
            (draw_integer(5, 12) + 1).alias("rating"),
        ),
    }
    for name, table in tables.items():
        table.write.parquet(str(directory / name))
    create_rows(1 / 10).select(f.concat_ws(" ", *words)).write.text(str(directory / "text"))


if __name__ == "__main__":  # arguments: DIRECTORY VISIT_COUNT
    with SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate() as session:
        generate_tables(session, Path(sys.argv[1]), int(sys.argv[2]))
