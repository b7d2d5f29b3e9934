"""Reads our Parquet and Delta output with other projects' readers, and prints the rows as JSON.

tables.py duckdb SQL          DuckDB alone
tables.py delta TABLE SQL     delta-rs and DuckDB, which must agree; the table is called t
tables.py maintain TABLE      compacts, checkpoints and vacuums, as another engine would
tables.py create TABLE SQL BY makes a table of a query's rows, partitioned by a column
tables.py delete LAKE RUN     deletes a run from every table
"""

import json
import os
import sys

import duckdb
import pyarrow
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def open_table(path):
    options = {"allow_http": "true"} if "AWS_ENDPOINT_URL" in os.environ else None
    return DeltaTable(path, storage_options=options)


def by_duckdb(sql):
    return duckdb.connect(config={"autoinstall_known_extensions": False}).execute(sql).fetchall()


def by_delta(path, sql):
    table = open_table(path)
    answer = pyarrow.table(QueryBuilder().register("t", table).execute(sql).read_all())
    rows = [tuple(row.values()) for row in answer.to_pylist()]
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.register("t", table.to_pyarrow_table())
    assert db.execute(sql).fetchall() == rows
    return rows


def maintain(path):
    table = open_table(path)
    # Rewrites every file, with another codec and other names.
    columns = [field.name for field in table.schema().fields]
    table.optimize.z_order(["rank" if "rank" in columns else "ranks"])
    table.create_checkpoint()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    return []


def create(path, sql, partition):
    write_deltalake(path, pyarrow.table(duckdb.sql(sql)), partition_by=[partition])
    return []


def delete(lake, run):
    for table in os.listdir(lake):
        if not table.startswith("_"):
            open_table(f"{lake}/{table}").delete(f"run = '{run}'")
    return []


if __name__ == "__main__":
    commands = {"duckdb": by_duckdb, "delta": by_delta}
    commands |= {"maintain": maintain, "create": create, "delete": delete}
    json.dump(commands[sys.argv[1]](*sys.argv[2:]), sys.stdout)
    sys.stdout.flush()
    # delta-rs's threads can abort an orderly exit.
    os._exit(0)
