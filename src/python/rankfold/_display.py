"""Rows as text and as HTML. Every cell may come from a trace, so each is escaped here."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from ._native import printable

LONGEST_CELL = 80


def escape(text: str) -> str:
    return html.escape(printable(text))


def block(*parts: str) -> str:
    """The classes keep Jupyter from reading `$…$` as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def heading(text: str) -> str:
    return f"<p><strong>{escape(text)}</strong></p>"


def count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def html_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        side = "right" if _is_number(value) else "left"
        return f'<td style="text-align: {side}">{html.escape(_cell(value))}</td>'

    header = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def text_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    padded = []
    for index, name in enumerate(columns):
        values = [row[index] for row in rows]
        cells = [_cell(name), *map(_cell, values)]
        width = max(map(len, cells))
        pad = str.rjust if any(map(_is_number, values)) else str.ljust
        padded.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded))


def _is_number(value: object) -> bool:
    return isinstance(value, (int, float))


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.3f}" if 0.1 <= abs(value) < 1e15 else f"{value:.4g}"
    text = printable(value.hex() if isinstance(value, bytes) else str(value))
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 1] + "…"
