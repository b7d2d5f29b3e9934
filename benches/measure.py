"""Measures one process from outside: its time from start to exit, and its peak resident memory.

Linux starts a child's peak at its parent's. The benchmark's own process must therefore stay small,
which is why DuckDB and the reading of outputs run in processes of their own.
"""

import os
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
MIB = 2**20


class JobError(Exception):
    """A job failed. The benchmark reports it, and goes on with the others."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float
    output_mib: float = 0.0
    # What `seconds` leaves out, for a program that times itself.
    start_seconds: float = 0.0
    # What a cluster's scheduler spent meanwhile; its seconds are CPU time.
    scheduler: "Cost | None" = None


def measure(command: Command) -> tuple[Cost, str]:
    """The command's cost, and what it printed."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=stdout, stderr=stderr) as child:
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            words = shlex.join(map(str, command))
            raise JobError(f"{words} exited with {child.returncode}: {stderr.read().strip()}")
        return Cost(seconds, usage.ru_maxrss / 1024), stdout.read()


def reload(program: Path) -> None:
    """Reads a program into the page cache anew.

    A peak includes the program's own pages. The kernel maps some 15 MiB more of a file that was
    just copied than of one that was read, so two builds compare only if they came in alike.
    """
    with program.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while file.read(MIB):
            pass


def median(costs: Sequence[Cost]) -> Cost:
    """The median time and output size, with the highest peak."""
    schedulers = [cost.scheduler for cost in costs if cost.scheduler]
    return Cost(
        seconds=statistics.median(cost.seconds for cost in costs),
        peak_mib=max(cost.peak_mib for cost in costs),
        output_mib=statistics.median(cost.output_mib for cost in costs),
        start_seconds=statistics.median(cost.start_seconds for cost in costs),
        scheduler=median(schedulers) if schedulers else None,
    )


def mebibytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / MIB
