"""Times whole processes, and prints the results as Markdown tables."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Words = Sequence[str | Path]


@dataclass
class Taken:
    seconds: float
    peak_mib: float
    stdout: str


def run(command: Words) -> Taken:
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if child.returncode != 0:
            raise SystemExit(f"{command} failed:\n{stderr.read()}")
        return Taken(seconds, usage.ru_maxrss / 1024, stdout.read())


@dataclass
class Bench:
    binary: Path
    peer: Path
    work: Path
    repeats: int

    def ours(self, *words: str | Path) -> Taken:
        return run([self.binary, *words])

    def fresh(self, name: str) -> Path:
        """A path that does not exist, with nothing left for the disk to write."""
        path = self.work / name
        shutil.rmtree(path, ignore_errors=True)
        os.sync()
        return path

    def side_by_side(self, *jobs: Callable[[], Taken]) -> list[Taken]:
        """The median time and the greatest memory of each job. They take turns, so that noise hits all alike."""
        rounds = [[job() for job in jobs] for _ in range(self.repeats)]
        return [
            Taken(statistics.median(t.seconds for t in runs), max(t.peak_mib for t in runs), runs[-1].stdout)
            for runs in zip(*rounds, strict=True)
        ]


def mebibytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 2**20


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n\n" + "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines), flush=True)
