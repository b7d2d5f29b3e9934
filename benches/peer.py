"""DuckDB doing rankfold's jobs: `peer.py merge INPUT OUTPUT` and `peer.py query SQL INPUT`.

It prints JSON with its rows and its own seconds. Those leave out the start of Python and the
loading of DuckDB, which a user in a notebook pays only once. It opens only the tables that a query
names, so that the comparison is with DuckDB at its best.
"""

import argparse
import json
import os
import re
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from importlib import resources
from pathlib import Path

import duckdb

# A process's table is its base name followed by its guid, with underscores for the dashes.
PROCESS_TABLE = re.compile(r"(rocpd_\w+?)_[0-9a-f]{8}(_[0-9a-f]{4}){3}_[0-9a-f]{12}")
CREATION = re.compile(r"\s*CREATE TEMP \w+ \w+ AS")


def connect(reads_sqlite: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "threads": len(os.sched_getaffinity(0)),
            "autoinstall_known_extensions": False,
            "preserve_insertion_order": False,
            "temp_directory": str(Path(tempfile.gettempdir()) / "duckdb"),
        }
    )
    connection.execute("SET enable_progress_bar = false")
    if reads_sqlite:
        package = resources.files("duckdb_extension_sqlite_scanner")
        extension = package / f"extensions/v{duckdb.__version__}/sqlite_scanner.duckdb_extension"
        connection.load_extension(str(extension))
    return connection


def literal(text: str | Path) -> str:
    return str(duckdb.ConstantExpression(str(text)))


def is_package(folder: Path) -> bool:
    return (folder / "index.yaml").exists()


def selects(folder: Path) -> dict[str, str]:
    """For each base table, a statement that reads the rows of all processes."""
    if is_package(folder):
        return {
            table.name: f"FROM read_parquet({literal(table / '*.parquet')})"
            for table in folder.glob("rocpd_*")
        }
    scans = defaultdict(list)
    for path in sorted(folder.resolve().rglob("*.db")):
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (name,) in names:
                if table := PROCESS_TABLE.fullmatch(name):
                    scans[table[1]].append(f"FROM sqlite_scan({literal(path)}, {literal(name)})")
    return {table: " UNION ALL ".join(parts) for table, parts in scans.items()}


def merge(connection: duckdb.DuckDBPyConnection, folder: Path, output: Path) -> None:
    """Writes every table as zstd Parquet, in a folder of its name, as rankfold does."""
    for table, select in selects(folder).items():
        (output / table).mkdir(parents=True)
        target = output / table / "part-0.parquet"
        connection.execute(f"COPY ({select}) TO {literal(target)} (FORMAT parquet, CODEC zstd)")


def with_tables(sql: str, sources: dict[str, str]) -> str:
    """A query or a `CREATE TEMP … AS`, with the base tables that it names as common tables."""
    named = set(re.findall(r"rocpd_\w+", sql))
    tables = [
        f"{table} AS NOT MATERIALIZED ({select})"
        for table, select in sources.items()
        if table in named
    ]
    if not tables:
        return sql
    start = creation.end() if (creation := CREATION.match(sql)) else 0
    return f"{sql[:start]} WITH {', '.join(tables)} FROM ({sql[start:]})"


def query(connection: duckdb.DuckDBPyConnection, folder: Path, script: str) -> list[object]:
    sources = selects(folder)
    for sql in script.split(";"):
        connection.execute(with_tables(sql, sources))
    return list(connection.fetchall())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    merging = commands.add_parser("merge")
    merging.add_argument("input", type=Path)
    merging.add_argument("output", type=Path)
    querying = commands.add_parser("query")
    querying.add_argument("sql")
    querying.add_argument("input", type=Path)
    options = parser.parse_args()

    connection = connect(reads_sqlite=not is_package(options.input))
    rows = []
    began = time.perf_counter()
    if options.command == "merge":
        merge(connection, options.input, options.output)
    else:
        rows = query(connection, options.input, options.sql)
    json.dump({"seconds": time.perf_counter() - began, "rows": rows}, sys.stdout)


if __name__ == "__main__":
    main()
