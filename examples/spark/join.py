"""Applies a filter exported from a sievedb store on Spark's executors, ahead of a join.

The join runs with and without the filter. The job fails unless both give the same rows and the
filtered one shuffles less. Set SIEVEDB to a built command to keep cargo from being run.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

CUSTOMERS = 1_000_000
ORDERS = 2_000_000
PREMIUM_EVERY = 50


def sievedb(*args: str | Path, stdin: str = "") -> str:
    """Runs the command line and returns what it prints."""
    manifest = str(Path(__file__).parents[2] / "tools" / "Cargo.toml")
    cargo = ["cargo", "run", "--quiet", "--manifest-path", manifest, "--"]
    command = [os.environ["SIEVEDB"]] if "SIEVEDB" in os.environ else cargo
    return subprocess.check_output([*command, *args], input=stdin, text=True)


def might_contain(spark: SparkSession, bloom: bytes, column: Column) -> Column:
    """Spark SQL's own filter probe, which runs in the executors' generated code.

    It has no name in SQL, so it is built from Catalyst's class. The column must have the type
    that the filter was built for: string or binary, or else what `--key-type` said.
    """
    session: Any = spark._jsparkSession
    jvm: Any = spark._jvm
    sql = jvm.org.apache.spark.sql
    probe = sql.catalyst.expressions.BloomFilterMightContain(
        session.expression(F.lit(bloom)._jc), session.expression(F.xxhash64(column)._jc)
    )
    return Column(sql.classic.ExpressionUtils.column(probe))


def shuffled_bytes(plan: Any) -> int:
    """What the exchanges of a physical plan wrote when it ran."""
    metric, children = plan.metrics().get("shuffleBytesWritten"), plan.children()
    own: int = metric.get().value() if metric.isDefined() else 0
    return own + sum(shuffled_bytes(children.apply(i)) for i in range(children.size()))


def join(orders: DataFrame, customers: DataFrame) -> tuple[list[Row], int]:
    """The joined rows in order, and the bytes shuffled to get them."""
    joined = orders.join(customers, "customer")
    rows = sorted(joined.collect())
    return rows, shuffled_bytes(joined._jdf.queryExecution().executedPlan())


def start_spark(directory: Path) -> SparkSession:
    settings: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.sql.shuffle.partitions": 8,
        # Stand in for two sides that are both too large to broadcast.
        "spark.sql.autoBroadcastJoinThreshold": -1,
        # Keep the plan fixed, so that the two runs differ by the filter alone.
        "spark.sql.adaptive.enabled": False,
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def main(directory: Path) -> None:
    store, bloom, exported = (directory / name for name in ("db", "premium.bloom", "premium.jsonl"))
    premium = "".join(f"customer-{n}\n" for n in range(0, CUSTOMERS, PREMIUM_EVERY))
    sievedb("load", store, "-", stdin=premium)
    sievedb("filter", "build", store, "--fpr", "0.01", "--format", "spark-sql", "-o", bloom)
    exported.write_text(sievedb("export", store, "--keyspace", "default"))

    with start_spark(directory) as spark:
        customers = spark.read.schema("key string").json(str(exported)).toDF("customer")
        orders = spark.range(ORDERS).select(
            F.concat(F.lit("customer-"), F.col("id") % CUSTOMERS).alias("customer"),
            F.col("id").alias("order"),
            F.md5(F.col("id").cast("string")).alias("receipt"),
        )
        passing = orders.where(might_contain(spark, bloom.read_bytes(), orders["customer"]))
        plain_rows, plain_bytes = join(orders, customers)
        filtered_rows, filtered_bytes = join(passing, customers)

    print(f"filter:             {bloom.stat().st_size:,} bytes")
    print(f"without the filter: {len(plain_rows):,} rows, {plain_bytes:,} bytes shuffled")
    print(f"with the filter:    {len(filtered_rows):,} rows, {filtered_bytes:,} bytes shuffled")
    if filtered_rows != plain_rows or len(plain_rows) != ORDERS // PREMIUM_EVERY:
        sys.exit("the joins do not give the right rows")
    if filtered_bytes >= plain_bytes:
        sys.exit("the filter saved nothing")
    print(f"the same rows, for {filtered_bytes / plain_bytes:.1%} of the shuffle")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
