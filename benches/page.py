"""Formats tables as Markdown, and puts them into docs/performance.md.

The page has each table between two HTML comments. Only that part is replaced, so the prose is
written by hand and no figure is ever copied by hand.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"


def cell(value: object) -> str:
    """Gives a real three digits, which is already more than a timing repeats."""
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "–"
    if 0 < value < 0.005:
        return "<0.01"
    decimals = 0 if value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    for name, table in tables.items():
        opening = f"<!-- table: {name} -->"
        closing = f"<!-- end: {name} -->"
        before, _, rest = page.partition(opening)
        _, found, after = rest.partition(closing)
        if not found:
            raise SystemExit(f"{PAGE} lacks {opening} or {closing}")
        page = f"{before}{opening}\n\n{table}\n\n{closing}{after}"
    return page


def rewrite(tables: Mapping[str, str]) -> None:
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(with_tables(page, tables), encoding="utf-8")
