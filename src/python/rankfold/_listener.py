"""Passes on what a call says while it runs: warnings, notes and progress."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

from ._errors import Warning

PACKAGE = os.path.dirname(__file__) + os.sep
# Quicker calls show no progress.
FIRST_DRAW_SECONDS = 1.0
REDRAW_SECONDS = 0.2
BAR_WIDTH = 30


@dataclass(frozen=True)
class Progress:
    """How far one stage of a call has come.

    Attributes:
        stage: Such as `opening` or `merging`.
        done: Of `total`, in steps of the stage's own choosing.
        is_over: True in the stage's last report.
    """

    stage: str
    done: int
    total: int
    is_over: bool


@dataclass(frozen=True)
class Reporting:
    """What `rankfold.open` was told about messages."""

    progress: bool | Callable[[Progress], object] | None = None
    quiet: bool = False

    def draws(self) -> bool:
        if self.progress is not None:
            return self.progress is True and not self.quiet
        is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
        return not self.quiet and (is_terminal or "ipykernel" in sys.modules)


class Listener:
    """Follows one call. Only inside `with` does it draw, since the line must be wiped again."""

    def __init__(self, reporting: Reporting) -> None:
        self._reporting = reporting
        self._began = time.monotonic()
        self._next_draw = float("inf")
        self._stage: Progress | None = None
        self._line = ""

    def __enter__(self) -> Listener:
        if self._reporting.draws():
            self._next_draw = self._began + FIRST_DRAW_SECONDS
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def __call__(
        self, warned: list[str], notes: list[str], stages: list[tuple[str, int, int, bool]]
    ) -> None:
        if warned or notes:
            self._draw("")
        for message in warned:
            warnings.warn(message, Warning, stacklevel=_levels_to_caller())
        if not self._reporting.quiet:
            for note in notes:
                _say(f"{note}\n")
        for fields in stages:
            stage = Progress(*fields)
            self._stage = None if stage.is_over else stage
            if callable(self._reporting.progress):
                self._reporting.progress(stage)
        now = time.monotonic()
        if now >= self._next_draw:
            self._next_draw = now + REDRAW_SECONDS
            self._draw(f"{_describe(self._stage)} {now - self._began:.0f} s")

    def _draw(self, line: str) -> None:
        if line != self._line:
            _say(f"\r{line.ljust(len(self._line))}\r")
            self._line = line


def _describe(stage: Progress | None) -> str:
    if stage is None or stage.total == 0:
        return "working"
    share = stage.done / stage.total
    return f"{stage.stage} [{'#' * round(share * BAR_WIDTH):{BAR_WIDTH}}] {share:.0%}"


def _say(text: str) -> None:
    if sys.stderr is not None:
        print(text, end="", file=sys.stderr, flush=True)


def _levels_to_caller() -> int:
    """The `stacklevel` that blames the first line outside this package."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
        level += 1
    return level
