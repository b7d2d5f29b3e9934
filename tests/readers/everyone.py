"""Reads every table of lakes and packages with Spark, polars, DuckDB and pyarrow.

everyone.py FOLDER...

All must give the same cells. It prints each table's rows for each run, as JSON. One JVM serves all.

Spark's and DuckDB's connectors for Delta and for S3 are downloads of their own. So those two get
a copy of what lies on S3. Of a Delta table, Spark reads the folder, and DuckDB what delta-rs gives.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
import polars
import pyarrow.fs
import pyarrow.parquet
from deltalake import DeltaTable
from pyspark.sql import SparkSession


def s3_options():
    names = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]
    return {name.lower(): os.environ[name] for name in names} | {"aws_allow_http": "true"}


def s3():
    return pyarrow.fs.S3FileSystem(
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        region=os.environ["AWS_REGION"],
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
    )


def download(address):
    copy = Path(tempfile.mkdtemp())
    store = s3()
    prefix = address.removeprefix("s3://")
    for file in store.get_file_info(pyarrow.fs.FileSelector(prefix, recursive=True)):
        if file.is_file:
            target = copy / Path(file.path).relative_to(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(store.open_input_file(file.path).read())
    return copy


def by_duckdb(source, dataset=None):
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    if dataset is not None:
        db.register(source, dataset)
    return pyarrow.table(db.sql(f"FROM '{source}'")).to_pylist()


def by_spark(reader, folder):
    return [row.asDict() for row in reader.parquet(str(folder)).collect()]


def plain(spark, address, folder):
    schemas = {pyarrow.parquet.read_schema(file) for file in folder.rglob("*.parquet")}
    assert len(schemas) == 1, f"{address} has {len(schemas)} schemas"
    is_remote = address.startswith("s3://")
    options = s3_options() if is_remote else None
    scan = polars.scan_parquet(f"{address}/", hive_partitioning=True, storage_options=options)
    store = s3() if is_remote else None
    table = pyarrow.parquet.read_table(address.removeprefix("s3://"), filesystem=store)
    return {
        "pyarrow": table.to_pylist(),
        "polars": scan.collect().to_dicts(),
        "DuckDB": by_duckdb(f"{folder}/**/*.parquet"),
        "Spark": by_spark(spark.read, folder),
    }


def delta(spark, address, folder):
    options = s3_options() if address.startswith("s3://") else None
    table = DeltaTable(address, storage_options=options)
    # After a vacuum, the folder has just the log's files. The log has all their columns.
    assert len(list(folder.glob("run=*/*"))) == len(table.file_uris())
    in_spark = by_spark(spark.read.option("mergeSchema", True), folder)
    if options:
        # Delta's connector would take the run from the log. In a folder's name, Spark takes each
        # escaped byte for a letter.
        for row in in_spark:
            row["run"] = row["run"].encode("latin-1").decode()
    return {
        "pyarrow": table.to_pyarrow_table().to_pylist(),
        "polars": polars.scan_delta(address, storage_options=options).collect().to_dicts(),
        "DuckDB": by_duckdb("t", table.to_pyarrow_table()),
        "Spark": in_spark,
    }


def rows_by_run(spark, address, folder):
    read = delta if (folder / "_delta_log").exists() else plain
    answers = read(spark, address, folder)
    cells = {
        reader: Counter(repr(sorted(row.items())) for row in rows)
        for reader, rows in answers.items()
    }
    for reader, found in cells.items():
        other = list(found - cells["pyarrow"])[:1], list(cells["pyarrow"] - found)[:1]
        assert found == cells["pyarrow"], f"{reader} and pyarrow differ on {address}: {other}"
    return Counter(row.get("run", "") for row in answers["pyarrow"])


def main():
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    found = {}
    for address in sys.argv[1:]:
        copy = download(address) if address.startswith("s3://") else Path(address).absolute()
        tables = [each for each in copy.iterdir() if each.is_dir() and each.name[0] != "_"]
        found[address] = {
            table.name: rows_by_run(spark, f"{address}/{table.name}", table) for table in tables
        }
    spark.stop()
    return found


if __name__ == "__main__":
    json.dump(main(), sys.stdout)
    sys.stdout.flush()
    # delta-rs's threads can abort an orderly exit.
    os._exit(0)
