"""Decides which session runs a statement.

A session runs one statement at a time, and a large result holds it until that is read. While a run
has no temporary tables or views, all sessions are alike, so a statement that finds the main one
busy gets another. Once it has some, only the main session will do.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native
from ._errors import Error
from ._listener import Listener, Reporting

# A result of up to this many rows is read at the call, and kept.
KEPT_ROWS = 250_000


class Sessions:
    """Holds an open run, for the `Run` and for its results."""

    def __init__(self, run: _native.Run, reporting: Reporting) -> None:
        self.reporting = reporting
        self._run: _native.Run | None = run
        self._main: _native.Session | None = None
        self._lock = threading.RLock()
        # How many scripts have changed the main session.
        self._changes = 0
        # Results that may still hold the main session.
        self._unread: weakref.WeakSet[_native.Rows] = weakref.WeakSet()

    @property
    def is_closed(self) -> bool:
        return self._run is None

    @property
    def run(self) -> _native.Run:
        if self._run is None:
            raise Error("the run is closed")
        return self._run

    def close(self) -> None:
        self._stop_unread()
        self._run = self._main = None

    def tables(self, listener: Listener) -> list[str]:
        with self._session(listener, only_reads=True) as session:
            return session.tables(listener)

    def start(self, script: _native.Script, listener: Listener) -> tuple[_native.Rows, int]:
        """The first rows of a script, and the number of changes that they reflect."""
        with self._session(listener, script.only_reads) as session:
            self._changes += not script.only_reads
            rows = session.start(script, listener)
            # A statement that changes a table cannot be stopped and run again.
            rows.read(KEPT_ROWS if script.last().only_reads else None, listener)
            if session is not self._main:
                return rows, 0
            self._unread.add(rows)
            return rows, self._changes

    def restart(self, query: _native.Script, changes: int, listener: Listener) -> _native.Rows:
        """Runs a query again, on the tables that it saw after that many changes."""
        if changes == 0:
            return self.run.session(listener).start(query, listener)
        with self._session(listener, only_reads=True) as session:
            if changes != self._changes:
                raise Error(
                    "this result was too large to keep, and a later statement may have changed "
                    "the temporary tables or views that it reads; run its query again"
                )
            return session.start(query, listener)

    @contextmanager
    def turn(self, changes: int) -> Iterator[None]:
        """Makes other threads wait, if they have no other session to go to."""
        if changes == 0:
            yield
        else:
            with self._lock:
                yield

    @contextmanager
    def _session(self, listener: Listener, only_reads: bool) -> Iterator[_native.Session]:
        if not self._lock.acquire(blocking=self._changes > 0 or not only_reads):
            yield self.run.session(listener)
            return
        try:
            self._stop_unread()
            if self._main is None or (self._main.is_busy and self._changes == 0):
                self._main = self.run.session(listener)
            yield self._main
        finally:
            self._lock.release()

    def _stop_unread(self) -> None:
        for rows in list(self._unread):
            rows.stop()
        self._unread.clear()
