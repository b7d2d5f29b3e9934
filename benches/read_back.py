"""Reduces a folder to a few rows that a wrong output would change: `read_back.py KIND FOLDER`.

SQLite and DuckDB do the reading, so that rankfold never vouches for itself. This is a program of
its own to keep their memory out of the benchmark's process; see measure.py.
"""

import csv
import hashlib
import json
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import duckdb
from answers import Rows
from peer import PROCESS_TABLE
from runs import databases

# The large tables, each with a column whose sum a lost or doubled row would move.
ROCPD_SUMS = {
    "rocpd_arg": "event_id",
    "rocpd_event": "stack_id",
    "rocpd_kernel_dispatch": "start",
    "rocpd_pmc_event": "event_id",
    "rocpd_region": "start",
}
LAKE_SUMS = {"counters": "start", "kernels": "start", "memory_copies": "size", "regions": "start"}


def count_and_sum(column: str) -> str:
    # The remainder keeps a sum of timestamps within 64 bits.
    return f"SELECT count(*), coalesce(sum({column} % 1000003), 0)"


def parquet_totals(folder: Path, sums: dict[str, str]) -> Iterator[tuple[str, int, int]]:
    for table, column in sums.items():
        files = [str(file) for file in folder.glob(f"**/{table}/**/part-*.parquet")]
        if files:
            sql = f"{count_and_sum(column)} FROM read_parquet(?)"
            [(count, total)] = duckdb.execute(sql, [files]).fetchall()
            yield table, count, total


def sqlite_totals(path: Path) -> Iterator[tuple[str, int, int]]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            table = PROCESS_TABLE.fullmatch(name)
            if table and table[1] in ROCPD_SUMS:
                sql = f'{count_and_sum(ROCPD_SUMS[table[1]])} FROM "{name}"'
                count, total = database.execute(sql).fetchone()
                yield table[1], count, total


def rocpd_totals(folder: Path) -> Rows:
    """The same for captures, a merged database and a Parquet package, if they hold the same."""
    parts = list(parquet_totals(folder, ROCPD_SUMS))
    for path in databases(folder):
        parts.extend(sqlite_totals(path))
    counts: Counter[str] = Counter()
    sums: Counter[str] = Counter()
    for table, count, total in parts:
        counts[table] += count
        sums[table] += total
    return [[table, counts[table], sums[table]] for table in counts]


def lake_totals(folder: Path) -> Rows:
    return list(parquet_totals(folder, LAKE_SUMS))


def csv_cells(folder: Path) -> Rows:
    """Every row of small CSV files, with numbers parsed, since a real's last digits may vary."""
    rows = []
    for path in folder.rglob("*.csv"):
        with path.open(newline="") as file:
            rows += [[path.name, *row] for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)]
    return rows


def digests(folder: Path) -> Rows:
    rows = []
    for path in folder.rglob("*.csv"):
        with path.open("rb") as file:
            rows.append([path.name, hashlib.file_digest(file, "sha256").hexdigest()])
    return rows


READERS = {
    "WHOLE_RUN": rocpd_totals,
    "SLICE": rocpd_totals,
    "LAKE": lake_totals,
    "CSV_CELLS": csv_cells,
    "BYTES": digests,
}

if __name__ == "__main__":
    json.dump(READERS[sys.argv[1]](Path(sys.argv[2]).resolve()), sys.stdout)
