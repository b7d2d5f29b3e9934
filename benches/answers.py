"""Checks that what was timed gave the right answer."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import duckdb

Rows = Sequence[Sequence[object]]
# Each table, with a column whose sum any lost, doubled or changed row would move.
SUMMED = {"rocpd_kernel_dispatch": "start", "rocpd_region": "start", "rocpd_event": "stack_id", "rocpd_arg": "event_id"}


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"wrong answer: {what}")


def rows_of(printed: str) -> Rows:
    return [list(row.values()) for row in json.loads(printed)]


def same_rows(name: str, ours: Rows, theirs: Rows) -> None:
    def key(row: Sequence[object]) -> list[str]:
        return [str(cell) for cell in row if not isinstance(cell, float)]

    require(len(ours) == len(theirs) > 0, f"{name} has {len(ours)} rows against {len(theirs)}")
    for left, right in zip(sorted(ours, key=key), sorted(theirs, key=key), strict=True):
        for a, b in zip(left, right, strict=True):
            is_close = isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-9)
            require(a == b or is_close, f"{name} has {left} against {right}")


def totals(folder: Path) -> Counter[str]:
    """Row counts and sums, read by SQLite from databases and by DuckDB from Parquet."""
    found: Counter[str] = Counter()
    for table, column in SUMMED.items():
        select = f"SELECT count(*), coalesce(sum({column} % 1000003), 0) FROM"
        results = []
        if (folder / table).is_dir():
            results += duckdb.sql(f"{select} read_parquet(?)", params=[f"{folder / table}/*.parquet"]).fetchall()
        for path in folder.rglob("*.db"):
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as db:
                names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?", [f"{table}*"])
                results += [db.execute(f'{select} "{name}"').fetchone() for (name,) in names.fetchall()]
        for rows, total in results:
            found.update({table: rows, f"{table}.{column}": total})
    return found
