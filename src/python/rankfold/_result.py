"""The rows of a statement, and their ways into Python and into data frames."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _display, _native
from ._listener import Listener, Reporting
from ._sessions import Sessions

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 20


@dataclass(frozen=True)
class Query:
    """What it takes to run a result's statement again."""

    sessions: Sessions
    script: _native.Script
    changes: int


class Result:
    """A table of rows, which any Arrow library reads without a copy.

    It can be read any number of times. Up to 250,000 rows are in memory from the start. A larger
    result is computed as it is read: the methods here keep it, while `__arrow_c_stream__` keeps
    nothing, so that a later read runs the query again.

    Columns are 64-bit integers, 64-bit floats, text or bytes.
    """

    def __init__(self, rows: _native.Rows, query: Query | None = None) -> None:
        self._rows = rows
        self._query = None if rows.is_whole else query
        self._lock = threading.RLock()

    @property
    def columns(self) -> list[str]:
        """The names of the columns. A repeated one is numbered, as in `name:1`."""
        return self._rows.columns

    def to_arrow(self) -> pyarrow.Table:
        """All rows as a `pyarrow.Table`, without a copy."""
        arrow = _require("pyarrow", "to_arrow")
        self._read_all()
        return arrow.RecordBatchReader.from_stream(self).read_all()

    def to_polars(self) -> polars.DataFrame:
        """All rows as a `polars.DataFrame`, without a copy. It needs no pyarrow."""
        library = _require("polars", "to_polars")
        self._read_all()
        frame: polars.DataFrame = library.DataFrame(self) if self.columns else library.DataFrame()
        return frame

    def to_pandas(self) -> pandas.DataFrame:
        """All rows as a `pandas.DataFrame`, which is a copy. It needs pyarrow too.

        An integer column with NULLs becomes `Int64`, since a float would round a timestamp.
        """
        library = _require("pandas", "to_pandas")
        arrow = _require("pyarrow", "to_pandas")
        table = self.to_arrow()
        # pandas has no type for Arrow's views.
        plain = {
            arrow.string_view(): arrow.large_string(),
            arrow.binary_view(): arrow.large_binary(),
        }
        fields = [field.with_type(plain.get(field.type, field.type)) for field in table.schema]
        frame = table.cast(arrow.schema(fields)).to_pandas()
        for name, column in zip(table.column_names, table.columns):
            if column.null_count and column.type == arrow.int64():
                frame[name] = column.to_pandas(types_mapper=lambda _: library.Int64Dtype())
        return frame

    def fetchall(self) -> list[tuple[Any, ...]]:
        """All rows as tuples of `int`, `float`, `str`, `bytes` and `None`."""
        rows = self._read_all()
        return rows.tuples(rows.count)

    def to_dicts(self) -> list[dict[str, Any]]:
        """All rows, each as a dict by column."""
        columns = self.columns
        return [dict(zip(columns, row)) for row in self.fetchall()]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """The tuples of `fetchall`."""
        return iter(self.fetchall())

    def __len__(self) -> int:
        """The number of rows, for which all are read."""
        return self._read_all().count

    def __bool__(self) -> bool:
        """Whether there are rows."""
        return not self._rows.is_whole or self._rows.count > 0

    def __arrow_c_schema__(self) -> object:
        """The columns, in Arrow's PyCapsule interface."""
        return self._rows.schema_capsule()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """All rows, in Arrow's PyCapsule interface. A requested schema is ignored, as it may be.

        A failure reaches the consumer as an error of the stream, which it raises as its own.
        """
        with self._lock:
            query = self._query
            listener = Listener(query.sessions.reporting if query else Reporting())
            stream = self._rows.stream_capsule(listener)
            if stream is None and query:
                rows = query.sessions.restart(query.script, query.changes, listener)
                stream = rows.stream_capsule(listener)
            return stream

    def __repr__(self) -> str:
        table = _display.text_table(self.columns, self._rows.tuples(SHOWN_ROWS))
        return f"{table}\n({self._size()})".lstrip("\n")

    def _repr_html_(self) -> str:
        table = _display.html_table(self.columns, self._rows.tuples(SHOWN_ROWS))
        return _display.block(table, _display.paragraph(self._size()))

    def _size(self) -> str:
        count = self._rows.count
        size = _display.count(count, "row")
        if not self._rows.is_whole:
            size = f"at least {size}"
        return f"the first {SHOWN_ROWS} of {size}" if count > SHOWN_ROWS else size

    def _read_all(self) -> _native.Rows:
        with self._lock:
            if query := self._query:
                sessions = query.sessions
                with sessions.turn(query.changes), Listener(sessions.reporting) as listener:
                    if not self._rows.read(None, listener):
                        rows = sessions.restart(query.script, query.changes, listener)
                        rows.read(None, listener)
                        self._rows = rows
                self._query = None
            return self._rows


def _require(package: str, method: str) -> Any:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        message = f"{method}() needs {package}: pip install {package}"
        raise ModuleNotFoundError(message, name=package) from None
