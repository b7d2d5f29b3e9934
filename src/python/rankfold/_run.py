"""An opened run, with a method for each command."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _arguments, _display, _native
from ._arguments import Parameters, PathLike
from ._errors import Error
from ._findings import Diagnosis, Diff, Report, Summary
from ._listener import Listener
from ._result import Query, Result
from ._sessions import Sessions

SHOWN_HOSTS = 16


@dataclass(frozen=True)
class Merged:
    """What a merge wrote. It can be given wherever a path can."""

    path: str
    rows: int
    bytes: int
    processes: int

    def __fspath__(self) -> str:
        return self.path


@dataclass(frozen=True)
class Exported:
    """What an export did.

    Attributes:
        changed: False if the lake held this run already, so that nothing was written.
        tables: The number of rows written to each.
    """

    changed: bool
    tables: dict[str, int]


class Run:
    """Any number of processes as one set of tables; `rankfold.open` gives one.

    Each view is a `Result`, as `run.kernels` or `run["kernels"]`. Threads may share a run. Each
    call releases the GIL, and stops on Ctrl-C without leaving part of an output.
    """

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def sql(self, query: str, parameters: Parameters = ()) -> Result:
        """Runs statements in SQLite's dialect, and gives the rows of the last.

        Temporary tables and views last as long as the run. A statement that cannot be planned
        raises here.

        Args:
            parameters: A sequence for `?` and `?N`, or a mapping for `:name`, `@name` and `$name`.
                Each is None, an int, a float, a str or bytes.
        """
        script = _native.Script(query, _arguments.parameters(parameters))
        with self._listener() as listener:
            rows, changes = self._sessions.start(script, listener)
        return Result(rows, Query(self._sessions, script.last(), changes))

    def tables(self) -> list[str]:
        """The names of all tables and views, with those that statements have created."""
        with self._listener() as listener:
            return self._sessions.tables(listener)

    def view(self, name: str) -> Result:
        """All rows of a table or view."""
        quoted = name.replace('"', '""')
        return self.sql(f'SELECT * FROM "{quoted}"')

    def __getitem__(self, name: str) -> Result:
        """The same as `view`."""
        if not isinstance(name, str):
            raise TypeError(f"a view is named by a str, not by {type(name).__name__}")
        return self.view(name)

    def __getattr__(self, name: str) -> Result:
        """The same as `view`, for the names that no method has."""
        if name.startswith("_") or self._sessions.is_closed or name not in self:
            raise AttributeError(f"a run has no attribute, table or view named {name!r}")
        return self.view(name)

    def __contains__(self, name: str) -> bool:
        """Whether there is such a table or view, in any letter case."""
        return str(name).lower() in map(str.lower, self.tables())

    def _ipython_key_completions_(self) -> list[str]:
        return self.tables()

    @property
    def skipped(self) -> list[Error]:
        """Why each input that `skip_bad` left out was unusable."""
        return self._opened.skipped()

    @property
    def warnings(self) -> list[str]:
        """All that the run has warned of so far. A whole lake keeps no such list."""
        return self._opened.warnings()

    def info(self) -> dict[str, Any]:
        """Hosts, GPUs, versions, time spans and sizes, as `rankfold info --json` gives them."""
        with self._listener() as listener:
            info: dict[str, Any] = json.loads(self._opened.info(listener))
        return info

    def summary(
        self,
        *,
        by_rank: bool = False,
        domain_summary: bool = False,
        top: int | None = None,
        categories: str | Iterable[str] = (),
        mangled_kernels: bool = False,
        truncate_kernels: bool = False,
    ) -> Summary:
        """Totals the kernels, copies, allocations, API calls and markers by name.

        Args:
            by_rank: Give each table by process.
            domain_summary: Add a table with one row for each of the others.
            top: Keep only this many names, those that take longest.
            categories: Keep only these, such as `HIP`, `MARKER` or `KERNEL`.
            mangled_kernels: Name kernels by their symbols.
            truncate_kernels: Name kernels without template and function arguments.
        """
        arguments = {
            "by_rank": by_rank,
            "domain_summary": domain_summary,
            "top": _arguments.text(top),
            "categories": _arguments.words(categories),
            "mangled_kernels": mangled_kernels,
            "truncate_kernels": truncate_kernels,
        }
        with self._listener() as listener:
            tables = self._opened.summary(arguments, listener)
        return Summary((name, Result(rows)) for name, rows in tables)

    def diagnose(self) -> Diagnosis:
        """Names the causes of lost time, and prices each by replaying the job without it.

        It needs no aligned clocks. Where the trace names no groups, open it with `parallel`.
        """
        with self._listener() as listener:
            return Diagnosis._parse(*self._opened.diagnose(listener))

    def diff(
        self,
        later: Run,
        *,
        fail_above: float | str | None = None,
        by: str = "total",
        ignore_below: int | str | None = None,
        only: str | Iterable[str] = (),
    ) -> Diff:
        """What changed from this run to a later one.

        Args:
            fail_above: What is slower by more than this percentage, and than its noise, is among
                `Diff.regressions`. Nothing is raised.
            by: `total`, or `mean` for runs of different lengths.
            ignore_below: Leave out names that take less than this in both runs, such as `1ms`.
            only: Any of `totals`, `kernels`, `operators` and `calls`; by default kernels and calls.
        """
        if not isinstance(later, Run):
            raise TypeError(f"diff takes a Run from rankfold.open, not {type(later).__name__}")
        arguments = {
            "fail_above": _arguments.text(fail_above),
            "by": by,
            "ignore_below": _arguments.text(ignore_below),
            "only": _arguments.words(only),
        }
        with self._listener() as listener:
            return Diff._parse(self._opened.diff(later._opened, arguments, listener))

    def report(self, target: PathLike | None = None) -> Report:
        """One HTML page of findings, a heat map and top kernels; also written to any `target`."""
        path = None if target is None else _arguments.path(target)
        with self._listener() as listener:
            return Report(self._opened.report(path, listener))

    def merge(
        self, target: PathLike, format: str = "sqlite", *, layout: str = "auto", check: bool = False
    ) -> Merged:
        """Writes the run as one database or one package, which appears only when it is whole.

        Args:
            target: For SQLite, a name that ends in `.rpdb` is a package that holds the database.
                Parquet may also go to `s3://BUCKET/PREFIX`.
            format: `sqlite` or `parquet`.
            layout: For SQLite: `auto`, `per-process` or `flat`.
            check: Check the inputs first, and merge only if that finds nothing.
        """
        arguments = {"format": format, "layout": layout, "check": check}
        with self._listener() as listener:
            return Merged(*self._opened.merge(_arguments.path(target), arguments, listener))

    def package(
        self, target: PathLike | None = None, *, consolidate: bool = False, copy: bool = False
    ) -> Path:
        """Indexes the run's files where they are, or gathers them. Returns the `index.yaml`.

        The paths that `open` got are looked at anew, as the command would.
        Files are taken whole, so a run with a window, `ranks`, `align` or `redact` is refused.

        Args:
            target: The package, to which `.rpdb` is added; by default in the current folder.
            consolidate: Move the files into the package. The run is then closed.
            copy: Copy them instead.
        """
        path = None if target is None else _arguments.path(target)
        with self._listener() as listener:
            index = self._opened.package(path, consolidate, copy, listener)
        if consolidate and not copy:
            self.close()
        return index

    def convert(
        self,
        stem: PathLike,
        format: str | Iterable[str],
        *,
        agent_index: str = "relative",
        group_by_queue: bool = False,
        annotate_args: bool = False,
        annotate_pmc: bool = False,
        split_size: int | str | None = None,
        exact_text: bool = False,
    ) -> list[Path]:
        """Writes files for other tools, with paths that start with `stem`, and returns them.

        Args:
            format: Any of `csv`, `pftrace` and `otf2`.
            agent_index: How agents are numbered: `absolute`, `relative` or `type-relative`.
            group_by_queue: Perfetto: a track for each queue, in place of one for each stream.
            annotate_args: Perfetto: add each call's arguments to its slice.
            annotate_pmc: Perfetto: add each kernel's counter values to its slice.
            split_size: Perfetto: write parts of at most this size, such as `300M`.
            exact_text: CSV: put no `'` before text that a spreadsheet would run as a formula.
        """
        arguments = {
            "format": _arguments.words(format),
            "agent_index": agent_index,
            "group_by_queue": group_by_queue,
            "annotate_args": annotate_args,
            "annotate_pmc": annotate_pmc,
            "split_size": _arguments.text(split_size),
            "exact_text": exact_text,
        }
        with self._listener() as listener:
            return self._opened.convert(_arguments.path(stem), arguments, listener)

    def export(
        self,
        to: PathLike,
        run: str,
        *,
        tags: Mapping[str, object] | None = None,
        table_format: str | None = None,
        replace: bool = False,
        keep_secrets: bool = False,
        skip_analyses: bool = False,
        events_only: bool = False,
    ) -> Exported:
        """Appends the run to a lake, without the environment values that look secret.

        Args:
            to: A folder, or `s3://BUCKET/PREFIX`.
            run: The run's name in the lake.
            tags: Notes for the table `runs`.
            table_format: `delta` or `parquet`; by default the lake's, and Delta for a new one.
            replace: Replace other data under this name.
            keep_secrets: Export the values that look secret too.
            skip_analyses: Leave out steps, transfers, operators, anomalies and the diagnosis.
            events_only: Also leave out the package, so that `open` cannot take the run alone.
        """
        arguments = {
            "to": _arguments.path(to),
            "run": run,
            "tags": {key: str(value) for key, value in (tags or {}).items()},
            "table_format": table_format,
            "replace": replace,
            "keep_secrets": keep_secrets,
            "skip_analyses": skip_analyses,
            "events_only": events_only,
        }
        with self._listener() as listener:
            changed, tables = self._opened.export(arguments, listener)
        return Exported(changed, dict(tables))

    def close(self) -> None:
        """Frees the run's files and threads. Results that are in memory stay usable."""
        self._sessions.close()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<rankfold.Run: {self._size()}>"

    def _repr_html_(self) -> str:
        hosts = list(self._hosts().items())
        rows = [(host, ", ".join(map(str, ranks))) for host, ranks in hosts[:SHOWN_HOSTS]]
        if len(hosts) > SHOWN_HOSTS:
            rows.append((f"and {len(hosts) - SHOWN_HOSTS} more", ""))
        table = _display.html_table(["host", "ranks"], rows) if rows else ""
        return _display.block(_display.heading(f"Run: {self._size()}"), table)

    def _size(self) -> str:
        if self._sessions.is_closed:
            return "closed"
        if self._opened.is_lake:
            return "a whole lake"
        hosts = self._hosts()
        processes = _display.count(sum(map(len, hosts.values())), "process")
        return f"{processes} on {_display.count(len(hosts), 'host')}"

    def _hosts(self) -> dict[str, list[int]]:
        hosts: dict[str, list[int]] = {}
        if not self._sessions.is_closed and not self._opened.is_lake:
            for rank, hostname in self._opened.ranks():
                hosts.setdefault(hostname, []).append(rank)
        return hosts

    @property
    def _opened(self) -> _native.Run:
        return self._sessions.run

    def _listener(self) -> Listener:
        return Listener(self._sessions.reporting)
